#!/usr/bin/env bats
# `report --format html`, opened in headless Chromium.

load ../helpers

HOSTILE=$'<img src=x onerror=alert(1)>"\'\e[31m\xff'

require_all() {
    require_tool chromium
    require_x86
    require_thp
}

setup() {
    require_all
    common_setup
}

# One recording and one visit serve most tests, since Chromium is slow to start.
setup_file() {
    # Bats takes a skip here for a failure, so that is left to each test.
    # shellcheck disable=SC2317
    (skip() { exit 1; } && require_all) || return 0
    cd "$BATS_FILE_TMPDIR" || return
    mkdir '<'
    pagesnoop record -q -F 4000 -- timeout 2 "$WORKLOADS/page_mix" '</script>' 70 \
        "</script>$HOSTILE" >ready || (($? == 124))
    read -r _ _ HUGE_START <ready
    export HUGE_START RECORDING=$PWD/pagesnoop.data SEEN=$PWD/seen
    pagesnoop report --format html --by comm -o report.html
    visit report.html >seen
}

# visit FILE: prints the page's console. No host name resolves, so nothing can leave the machine.
visit() {
    { cat "$1" && echo '<script>' && cat "$SOURCE_DIR/tests/support/page_checks.js" &&
        echo '</script>'; } >visited.html
    HOME=$PWD timeout 120 chromium --headless --no-sandbox --disable-gpu --disable-dev-shm-usage \
        --disable-background-networking --disable-component-update --no-first-run \
        --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir="$PWD/profile" \
        --window-size=1280,1000 --enable-logging=stderr --dump-dom "file://$PWD/visited.html" \
        2>&1 >/dev/null | grep -a ':CONSOLE'
}

seen() {
    sed -n "s/.*\"seen $1=\\(.*\\) \\.\", source.*/\\1/p" "$SEEN"
}

assert_quiet_console() {
    assert_equal "$(grep -av '"seen ' "$SEEN")" ''
    assert_equal "$(seen finished)" true
}

@test "the page raises no error and asks for nothing" {
    assert_quiet_console
    assert_equal "$(seen requests)" 0
    assert_equal "$(seen 'theme changes')" true
    run ! grep -E 'https?:|url\(|@import' "$BATS_FILE_TMPDIR/report.html"
}

@test "the headline is that of the other formats" {
    local huge
    huge=$(seen text | sed 's/.*|\([0-9.]*\)%|on huge pages.*/\1/')
    assert_near "$huge" "$(pagesnoop report -i "$RECORDING" --format json | jq .summary.huge_percent)" 0.06
    assert_near "$huge" 70 6
    assert_contains "$(seen text)" 'timer at 4,000 Hz'
    assert_contains "$(seen functions)" main
}

@test "tables sort by the column that is clicked" {
    assert_equal "$(seen 'first by share')" 8M
    assert_equal "$(seen 'first by size')" 16M
    [[ $(seen sizes) == '2M|4K'* && $(seen 'sizes reversed') == *'4K|2M' ]]
}

@test "the heat map is coloured by page size, with details on hover" {
    assert_near "$(seen 'band total')" 100 0.5
    (($(seen 'base pixels') > 100 && $(seen 'huge pixels') > 100))
    assert_contains "$(seen timeline)" '% on huge pages'
    assert_contains "$(seen hover)" '2M thp: 100.0%'
    assert_between $(($(seen hover | grep -Eo '0x[0-9a-f]+' | head -n 1) - HUGE_START)) 0 $((8 << 20))
}

@test "a click and a drag zoom in, and Escape and the button zoom out" {
    local alone
    alone=$(seen 'share alone')
    assert_near "$alone" 70 6
    assert_equal "$(seen 'bands alone') $(seen 'base pixels alone')" '1 0'
    assert_equal "$(seen 'selection shown')" true
    assert_between "$(seen 'share zoomed')" 2 30
    assert_equal "$(seen 'share after escape')" "$alone"
    assert_equal "$(seen 'share zoomed out')" "$(seen 'band total')"
}

@test "hostile names stay text" {
    assert_contains "$(seen mappings)" $'</script><img src=x onerror=alert(1)>"\'\\x1b[31m\\xff'
    assert_contains "$(seen text)" '|</script>'
    assert_equal "$(seen 'foreign elements')" 0
}

@test "filters apply to the whole page, also from a pipe" {
    pagesnoop report -i - --format html --where page-size=2M --time 0.5-1.5 \
        < <(cat "$RECORDING") >filtered.html
    SEEN=seen
    visit filtered.html >seen
    assert_quiet_console
    assert_equal "$(seen sizes) $(seen 'base pixels')" '2M 0'
    assert_contains "$(seen text)" 'page-size=2M'
    assert_between "$(seen timeline | sed 's/.*|\([0-9.]*\) s to .*/\1/')" 0.8 1.1
}

@test "a page with nothing to show says why" {
    pagesnoop report -i "$RECORDING" --format html --where comm=nobody >empty.html
    SEEN=seen
    visit empty.html >seen
    assert_quiet_console
    assert_contains "$(seen text)" filter
    assert_lacks "$(seen text)" 'Address against time'
}
