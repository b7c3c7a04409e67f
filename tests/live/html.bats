#!/usr/bin/env bats
# The pages of report, diff and trial, opened in headless Chromium.
# bats file_tags=accuracy

load ../helpers

HOSTILE=$'<img src=x onerror=alert(1)>"\'\e[31m\xff'

require_all() {
    require_tool chromium python3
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
    pagesnoop record -q -g -F 4000 -- timeout 2 "$WORKLOADS/page_mix" '</script>' 70 \
        "</script>$HOSTILE" >ready || (($? == 124))
    read -r _ _ HUGE_START <ready
    export HUGE_START RECORDING=$PWD/pagesnoop.data SEEN=$PWD/seen
    write_pages 2>/dev/null
    visit wide:report:1280 middle:report:900 narrow:report:640 filtered:filtered:1280 \
        empty:empty:1280 few:few:1280 diff:diff:640 trial:trial:1280 \
        small:report:700:240 calls:calls:1280 asleep:asleep:1280 >seen
}

write_pages() {
    local html=(--format html)
    pagesnoop report "${html[@]}" --by time,comm --interval 150ms -o report.html
    pagesnoop report -i - "${html[@]}" --where page-size=2M --time 0.5-1.5 \
        < <(cat "$RECORDING") >filtered.html
    pagesnoop report "${html[@]}" --where comm=nobody >empty.html
    pagesnoop report "${html[@]}" --time 1-1.015 >few.html
    python3 -B "$SOURCE_DIR/tests/support/stack_recordings.py" wide >calls.data
    pagesnoop report -i calls.data "${html[@]}" >calls.html
    python3 -B "$SOURCE_DIR/tests/support/recordings.py" .
    pagesnoop report -i asleep.data "${html[@]}" >asleep.html
    pagesnoop diff "$RECORDING" "$RECORDING" --by mapping "${html[@]}" >diff.html
    if ((EUID == 0)); then
        # shellcheck disable=SC2016
        sh -c '"$0" -m 64 count >/dev/null & sleep 0.3
            pagesnoop trial -q -p $! --budget 128M --duration 1.5 --progress "cat count" \
                --format html; kill $!' \
            "$WORKLOADS/counted"
    fi >trial.html
}

# visit VISIT:PAGE:WIDTH[:HEIGHT]...: prints the console. No host name resolves, so nothing can
# leave the machine.
visit() {
    local each name page width height
    for each in "$@"; do
        IFS=: read -r name page width height <<<"$each"
        [[ -s $page.html ]] || continue
        { cat "$page.html" && echo '<script>' && cat "$SOURCE_DIR/tests/support/page_checks.js" &&
            echo '</script>'; } >"visited-$name.html"
        echo "<iframe src='visited-$name.html#$name' width=$width height=${height:-1000}></iframe>"
    done >frames.html
    HOME=$PWD timeout 120 chromium --headless --no-sandbox --disable-gpu --disable-dev-shm-usage \
        --disable-background-networking --disable-component-update --no-first-run \
        --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir="$PWD/profile" \
        --window-size=1400,1000 --enable-logging=stderr --dump-dom "file://$PWD/frames.html" \
        2>&1 >/dev/null | grep -a ':CONSOLE'
}

# seen NAME [VISIT]
seen() {
    sed -n "s/.*\"seen ${2-wide} $1=\\(.*\\) \\.\", source.*/\\1/p" "$SEEN"
}

words() {
    tr -s ' |\t\n' ' '
}

# assert_says VISIT: the page has each line of prose that is on standard input, however it is wrapped.
assert_says() {
    local page line prose
    page=$(seen text "$1" | words)
    prose=$(grep -Ev '[^ ]  +[^ ].*  |^$|more rows?$') || fail "there is no prose" || return
    while read -r line; do
        assert_contains "$page" "$line" || return
    done < <(tr -s ' ' <<<"$prose")
}

@test "the page raises no error and asks for nothing" {
    assert_equal "$(grep -av '"seen ' "$SEEN")" ''
    for visit in wide middle narrow filtered empty few diff small calls asleep; do
        assert_equal "$visit $(seen finished "$visit") $(seen requests "$visit")" "$visit true 0"
    done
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
    assert_contains "$(seen times)" '0.900 1.050 1.200'
    [[ $(seen sizes) == '2M|4K'* && $(seen 'sizes reversed') == *'4K|2M' ]]
}

@test "the heat map is coloured by page size, with details on hover" {
    assert_near "$(seen 'band total')" 100 0.5
    (($(seen 'base pixels') > 100 && $(seen 'huge pixels') > 100))
    assert_contains "$(seen timeline)" '% on huge pages'
    assert_contains "$(seen hover)" '2M thp: 100.0%'
    assert_contains "$(seen hover)" "8M at $HUGE_START, pid"
    assert_between $(($(seen hover | grep -Eo '0x[0-9a-f]+-' | tr -d -) - HUGE_START)) 0 $((8 << 20))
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
    assert_between "$(seen 'share of half the time')" 20 80
    assert_equal "$(seen 'zoomed after a double click and escape')" false
}

@test "the heat map is read and zoomed by keyboard, and keeps the focus" {
    assert_contains "$(seen 'read at home')" '|0.000 s to '
    assert_lacks "$(seen 'read further on')" '|0.000 s to '
    assert_between "$(seen 'share zoomed by keys')" 0.1 40
    assert_equal "$(seen 'focus after a name') $(seen 'focus after enter')" 'heatmap heatmap'
}

@test "the flame graph is coloured by page size, and has zoom and search" {
    assert_near "$(seen 'flame huge')" 70 8
    assert_equal "$(seen 'flame huge' filtered)" 100.0
    assert_contains "$(seen 'flame root')" '100.0% of all'
    [[ $(seen 'flame path') == _start\;*\;main ]]
    assert_equal "$(seen 'search takes keys')" true
    # Three calls on the way have "main" in their names, and no sample counts twice.
    assert_between "$(seen 'flame matched' | cut -d% -f1)" 95 100
    assert_equal "$(seen 'flame zoomed') $(seen 'flame zoomed after reset')" 'true false'
}

@test "nothing is cut or overflows, at any width" {
    assert_equal "$(seen cut)$(seen cut middle)$(seen cut narrow)$(seen cut diff)" ''
}

@test "the page says all that advise and the report say, and copies the fix" {
    pagesnoop advise -v -i "$RECORDING" >advice
    grep -q '^Fix for' advice
    assert_says wide <advice
    [[ $(seen text) == *'|What is worth changing|'*Hot*Why*Fix*Cost*Worth*'|on huge pages|'* ]]
    assert_equal "$(seen copied | tr '|' '\n' | sort)" \
        "$(sed -n 's/^Worth .*: //p; /:$/{n;s/^       *//p}' advice | sort)"
    pagesnoop report -i "$RECORDING" --time 1-1.015 >few.txt
    grep -q 'so few samples\|No sample passes' few.txt
    assert_says few <few.txt
    assert_contains "$(seen text filtered)" 'Only globals and statics have names'
}

@test "diff and trial have pages of the same parts" {
    pagesnoop diff "$RECORDING" "$RECORDING" --by mapping | assert_says diff
    require_root
    assert_contains "$(seen text trial)" 'switched between huge and base pages'
    assert_contains "$(seen text trial)" 'the ranges are back on base pages'
    assert_equal "$(seen 'rounds charts' trial) $(seen finished trial)" '1 true'
}

@test "a search counts the calls that are not drawn" {
    assert_equal "$(seen 'found needle' calls)" '8.1% of all'
    pagesnoop report -i "$BATS_FILE_TMPDIR/calls.data" --by caller --format csv >callers.csv
    assert_equal "$(csv_cell callers.csv percent caller=needle)" 8.1
    assert_equal "$(seen 'found handle' calls)" '98.7% of all, in 987 functions'
    [[ $(seen 'found e' calls) == '100.0% of all, in '* ]]
    assert_equal "$(seen 'found nothing' calls)" 'no match'
}

@test "every column can be reached in a narrow window" {
    assert_contains "$(seen columns)" 'Pages sampled'
    assert_equal "$(seen columns small)" "$(seen columns)"
    assert_equal "$(seen columns narrow)" "$(seen columns)"
}

@test "a small window follows the heat map's cursor" {
    assert_equal "$(seen 'cursor outside' small) $(seen 'window moved' small)" '0 true'
}

@test "a zoom that changes nothing is no step" {
    assert_between "$(seen 'steps back' small)" 1 9
    assert_equal "$(seen 'idle steps back' small)" 0
}

@test "a page of few samples gives the true reason for the missing advice" {
    assert_contains "$(seen text few)" 'Only those within --time count'
    assert_lacks "$(seen text few)" 'load'
    assert_contains "$(seen text asleep)" 'The target hardly ran'
}

@test "a type's bar has the colour of its pages" {
    assert_equal "$(seen 'type colours' calls)" 'var(--pmd)'
}

@test "a diff's figures keep their order, and its rows can be sorted" {
    assert_equal "$(seen 'sortable tables' diff)" 'false true'
    assert_equal "$(seen 'overall after clicks' diff)" "$(seen overall diff)"
}

@test "hostile names stay text" {
    assert_contains "$(seen mappings)" $'</script><img src=x onerror=alert(1)>"\'\\x1b[31m\\xff'
    assert_contains "$(seen text)" $'\t</script>\t'
    assert_equal "$(seen 'foreign elements')" 0
}

@test "filters apply to the whole page, also from a pipe" {
    assert_equal "$(seen sizes filtered) $(seen 'base pixels' filtered)" '2M 0'
    assert_contains "$(seen text filtered)" 'page-size=2M'
    assert_contains "$(seen text filtered)" 'In the whole recording, '
    assert_between "$(seen timeline filtered | sed 's/.*|\([0-9.]*\) s to .*/\1/')" 0.8 1.1
}

@test "a page with nothing to show says why" {
    assert_contains "$(seen text empty)" 'No sample passes the filters'
    assert_lacks "$(seen text empty)" 'Address against time'
}
