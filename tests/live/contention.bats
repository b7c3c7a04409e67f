#!/usr/bin/env bats
# Cache lines that two threads use, with the timer. tests/unit/test_contention.c has the corners.
# bats file_tags=accuracy

load ../helpers

setup() {
    require_x86
    (($(nproc) > 1)) || skip "needs two CPUs"
    common_setup
}

# overview_of HABIT: sets output, as one line.
overview_of() {
    start "$WORKLOADS/sharing" "$1" >ready
    wait_for_line ready ready
    record_for "${2:-1}" "$PID" -s timer -F 4000
    stop "$PID"
    rm ready
    output=$(pagesnoop report)
    pagesnoop report --by cacheline --where variable=counters --format csv >lines.csv
}

@test "false sharing is named by its fields, and advise says that huge pages will not help" {
    overview_of neighbours
    assert_contains "$output" "False sharing takes"
    assert_contains "$output" "(counters.hits at +0, counters.misses at +8)"
    assert_equal "$(csv_cell lines.csv threads) $(csv_cell lines.csv writers)" "2 2"
}

@test "a contended value is told from it" {
    overview_of same
    assert_contains "$output" "A contended value takes"
    assert_contains "$output" "(counters.hits at +0)"
}

@test "padded counters and a table that is only read are not named" {
    overview_of padded 0.4
    assert_equal "$(csv_cell lines.csv threads | paste -sd' ')" "1 1"
    assert_lacks "$output" "will not help"
    overview_of reading 0.4
    assert_equal "$(csv_cell lines.csv threads) $(csv_cell lines.csv writers)" "2 0"
    assert_lacks "$output" "will not help"
}
