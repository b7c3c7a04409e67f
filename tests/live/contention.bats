#!/usr/bin/env bats
# Cache lines that two threads use, with the timer. tests/unit/test_contention.c has the corners.
# bats file_tags=accuracy

load ../helpers
load ../capture

setup() {
    require_x86
    (($(nproc) > 1)) || skip "needs two CPUs"
    common_setup
}

# overview_of HABIT: sets output. On a busy machine, two threads may be slow to run at once, so it
# records until something is said of them.
overview_of() {
    local printed=$1
    start "$WORKLOADS/sharing" "$1" >"$printed"
    local target=$PID
    wait_for_line ready "$1"
    if [[ $1 == padded || $1 == reading ]]; then
        record_for 0.5 "$target" -s timer
    else
        start_recorder -p "$target" -s timer
        wait_until is_named
        suspend_process "$target"
        kill -INT "$RECORDER"
        finish_recorder
    fi
    stop "$target"
    output=$(pagesnoop report | tr -s ' \n' ' ')
    pagesnoop report --by cacheline --where variable=counters --format csv >lines.csv
}

is_named() {
    [[ $(pagesnoop report 2>/dev/null | tr -s ' \n' ' ') == *"will not help"* ]]
}

@test "false sharing is named by its fields, and advise says that huge pages will not help" {
    overview_of neighbours
    assert_contains "$output" "False sharing takes"
    assert_contains "$output" "(counters.hits at +0, counters.misses at +8)"
    assert_equal "$(csv_cell lines.csv threads) $(csv_cell lines.csv writers)" "2 2"
    assert_contains "$(pagesnoop advise | tr -s ' \n' ' ')" "Huge pages will not help there"
}

@test "a contended value is told from it" {
    overview_of same
    assert_contains "$output" "A contended value takes"
    assert_contains "$output" "(counters.hits at +0)"
}

@test "padded counters and a table that is only read are not named" {
    overview_of padded
    assert_equal "$(csv_cell lines.csv threads | paste -sd' ')" "1 1"
    assert_lacks "$output" "will not help"
    overview_of reading
    assert_equal "$(csv_cell lines.csv threads) $(csv_cell lines.csv writers)" "2 0"
    assert_lacks "$output" "will not help"
}
