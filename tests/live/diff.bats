#!/usr/bin/env bats
# pagesnoop diff, on real recordings. tests/unit/test_diff.c has the statistics.

load ../helpers
load ../postgres

teardown() {
    common_teardown
    postgres_teardown
}

record_heap() {
    pagesnoop record -q --source timer -F 2000 -o "$1" -- env "${@:2}" "$WORKLOADS/heap_reads" 1
}

record_faults() {
    pagesnoop record -q --source faults -o "$1" -- "$WORKLOADS/globals" 0
}

# bats test_tags=accuracy
@test "malloc's move to huge pages is significant, and a repeated run is not" {
    require_x86
    grep -qs '\[madvise\]' /sys/kernel/mm/transparent_hugepage/enabled ||
        skip "needs transparent huge pages set to madvise"
    record_heap small.data
    record_heap again.data
    record_heap huge.data GLIBC_TUNABLES=glibc.malloc.hugetlb=1

    pagesnoop diff small.data huge.data --format csv >moved.csv
    assert_between "$(csv_cell moved.csv percent_change page_size=4096 significant=true)" -100 -50
    assert_between "$(csv_cell moved.csv percent_change page_size=2097152 significant=true)" 50 100
    run -0 pagesnoop diff small.data huge.data
    [[ $output =~ on\ huge\ pages\ +0\.0%\ +[0-9.]+%\ +\+[0-9.]+\ points ]] || fail "$output"

    pagesnoop diff small.data again.data --format csv >same.csv
    assert_equal "$(csv_cell same.csv significant page_size=4096)" false
    assert_equal "$(csv_count same.csv significant significant=true)" 0
}

record_postgres() {
    postgres_start shared_buffers=64MB "huge_pages=$1"
    postgres_fill 2
    pagesnoop record -q --source timer -F 2000 -p "$POSTGRES_PID" -o "$1.data" -- \
        pgbench --no-vacuum --select-only --protocol=prepared --client=2 --time=2 >/dev/null
    postgres_stop
}

# bats test_tags=accuracy
@test "PostgreSQL's shared segment is one row that goes from 0 to 100% huge" {
    require_x86
    require_postgres
    require_hugetlb 2M 48
    record_postgres off
    record_postgres on
    pagesnoop diff off.data on.data --by mapping --format csv >rows.csv
    segment='mapping=[shared anon]'
    assert_equal "$(csv_count rows.csv mapping "$segment")" 1
    assert_between "$(csv_cell rows.csv percent_before "$segment")" 3 90
    assert_between "$(csv_cell rows.csv percent_after "$segment")" 3 90
    assert_between "$(csv_cell rows.csv huge_percent_before "$segment")" 0 0
    assert_between "$(csv_cell rows.csv huge_percent_after "$segment")" 100 100
}

@test "diff matches rows across addresses and pids, and has the documented columns" {
    record_faults before.data
    record_faults after.data
    pagesnoop diff before.data - --by mapping,variable --format csv <after.data >rows.csv
    assert_equal "$(head -n 1 rows.csv)" "mapping,variable,percent_before,percent_after,\
percent_change,huge_percent_before,huge_percent_after,significant"
    assert_near "$(csv_cell rows.csv percent_before variable=hash_table)" 33 1
    assert_near "$(csv_cell rows.csv percent_change variable=hash_table)" 0 0.2
    assert_equal "$(csv_cell rows.csv huge_percent_after variable=hash_table)" ""
}

@test "diff takes --where, --sort, --limit, -o and JSON" {
    record_faults a.data
    pagesnoop diff a.data a.data --by variable --where variable=hash_table,free_list,initialised \
        --sort percent-after:asc --limit 2 --format json -o out.json
    assert_equal "$(jq -c '[.rows[].variable]' out.json)" '["initialised","free_list"]'
    assert_near "$(jq '.rows[1].percent_after' out.json)" 49.6 0.1
    assert_equal "$(jq -r .summary.before.source out.json)" faults
}

@test "unlike events are shown side by side, but not judged" {
    require_x86
    record_faults faults.data
    pagesnoop record -q --source timer -F 999 -o timer.data -- "$WORKLOADS/globals" 0.3 >/dev/null
    pagesnoop diff faults.data timer.data --by variable --format csv >rows.csv 2>errors
    assert_between "$(csv_cell rows.csv percent_change variable=hash_table)" 10 40
    assert_equal "$(csv_cell rows.csv significant | sort -u)" ""
    assert_contains "$(<errors)" "unlike events"
}

@test "diff says what is wrong with its arguments" {
    for key in address cacheline page block pid tid; do
        run -2 pagesnoop diff a.data b.data --by $key
        assert_contains "$output" "cannot compare by $key"
    done
    run -2 pagesnoop diff a.data
    assert_contains "$output" "two recordings"
    run -2 pagesnoop diff a.data b.data c.data
    run -2 pagesnoop diff - -
    run -2 pagesnoop diff a.data b.data --sort samples
    assert_contains "$output" percent_change
    record_faults a.data
    run -1 pagesnoop diff a.data missing.data -o out.txt
    assert_contains "$output" missing.data
    [[ ! -e out.txt ]]
    run -2 pagesnoop diff a.data a.data -o a.data
}

@test "each side has a report's summary, selection and warnings" {
    require_tool python3
    python3 "$SOURCE_DIR/tests/support/recordings.py" .
    pagesnoop report server.data --format json >report.json
    pagesnoop diff server.data events.data --format json >diff.json
    jq -e --slurpfile report report.json '.summary | .after.unaddressed.no_access == 0 and
        (.before | del(.resident)) == ($report[0].summary | del(.warnings)) and
        .warnings[0] == "before: " + $report[0].summary.warnings[0]' diff.json
    assert_contains "$(pagesnoop diff events.data server.data 2>&1)" "server.data: 6.0% of the"
    assert_contains "$(pagesnoop diff server.data server.data --where op=store)" \
        "Selected 100 by op=store"
}

@test "the huge-page share of loads is not compared with that of stores" {
    require_tool python3
    python3 "$SOURCE_DIR/tests/support/recordings.py" .
    assert_contains "$(pagesnoop diff events.data events.data)" "stores on huge pages"
    assert_lacks "$(pagesnoop diff events.data few-stores.data)" "on huge pages"
}

@test "recordings of unequal lengths do not pass for a change in CPU time" {
    require_tool python3
    python3 "$SOURCE_DIR/tests/support/recordings.py" .
    assert_contains "$(pagesnoop diff unsampled.data longer.data)" "The lengths differ"
    assert_lacks "$(pagesnoop diff longer.data longer.data)" "length"
}
