#!/usr/bin/env bats
# The keys type and field on running programs. tests/unit/test_types.c judges single accesses.

load ../helpers
load ../names
load ../timer

build_structs() {
    "$1" -O2 -g "$SOURCE_DIR/tests/workloads/mixed_structs.c" -o structs "${@:2}"
}

# Attaches after the heap was built.
record_structs() {
    start ./structs "$1" >answers
    wait_for_line ready answers
    pagesnoop record -q -s timer -F 4000 -p "$PID"
}

assert_field_shares() {
    local field percent
    report_by field
    assert_equal "$(wc -l <answers)" 4
    while read -r field percent; do
        assert_near "$(csv_cell rows.csv percent "field=$field")" "$percent" 3
    done < <(tail -n 3 answers)
}

# bats test_tags=accuracy
@test "three structs mixed on every page get their shares by field, from gcc and clang" {
    require_x86
    for compiler in gcc clang; do
        build_structs $compiler
        record_structs 0.6
        assert_field_shares
        assert_between "$(report_json --by type | jq .summary.typed_percent)" 97 100
    done
}

@test "the overview, the drawing of a struct, the page and diff speak of types" {
    require_x86
    build_structs cc
    record_structs 0.3
    run -0 pagesnoop report
    [[ $output =~ By\ type:\ order\ [0-9.]+%,\ account ]]
    run -0 pagesnoop report --by type --where type=order
    assert_contains "$output" "order: 192 bytes, of which 8 took samples"
    [[ $output =~ 9\ +7\ +\(hole\) && $output =~ 16\ +8\ +next\ +order\ \*\ +100.0% ]]
    assert_contains "$output" "fewer pages"
    assert_contains "$(pagesnoop report --format html)" '"link.owner '
    report_by field --where field=account.link
    assert_equal "$(csv_cell rows.csv field)" account.link.owner

    mv pagesnoop.data before.data
    build_structs clang
    record_structs 0.3
    pagesnoop diff before.data pagesnoop.data --by field --format csv >diff.csv
    assert_between "$(csv_cell diff.csv percent_before field=order.next)" 25 75
    assert_between "$(csv_cell diff.csv percent_after field=order.next)" 25 75
}

# bats test_tags=accuracy
@test "types come from a separate debug file, and without one the report says why there are none" {
    require_x86
    build_structs cc -Wl,--build-id
    objcopy --only-keep-debug structs structs.debug
    objcopy --strip-debug structs
    record_structs 0.6
    run -0 pagesnoop report --by type
    assert_contains "$output" "it has no debug information"
    assert_between "$(report_json --by type | jq .summary.untyped_percent.no_debug_info)" 97 100
    run -0 pagesnoop report
    assert_lacks "$output" "By type"

    local id
    id=$(build_id_of structs)
    install -D structs.debug "debug/.build-id/${id:0:2}/${id:2}.debug"
    PAGESNOOP_DEBUG_PATH=$PWD/debug assert_field_shares
}

@test "damaged debug information costs its own names and nothing else" {
    require_x86
    build_structs cc
    objcopy --dump-section .debug_info=info structs
    { head -c 100 info && head -c "$(($(stat -c %s info) - 100))" structs; } >damaged
    objcopy --update-section .debug_info=damaged structs
    record_structs 0.2
    report_by function,type
    assert_between "$(csv_sum rows.csv percent function~^chase_ type=)" 95 100
}

@test "top shows types as the program runs" {
    require_x86
    start "$WORKLOADS/mixed_structs" 60 >answers
    wait_for_line ready answers
    pagesnoop top -q -b -n 1 -d 500ms -F 8000 -s timer -p "$PID" --by field --format csv >rows.csv
    assert_between "$(csv_cell rows.csv percent field=order.next)" 25 75
}
