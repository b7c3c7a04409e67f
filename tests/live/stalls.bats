#!/usr/bin/env bats
# Timed page faults, against a program's own clock.

load ../helpers
load ../capture

# record_stalls HABIT COUNT [OPTION...]
record_stalls() {
    pagesnoop record -q --stalls "${@:3}" -- "$WORKLOADS/stalling" "$1" "$2" </dev/null >regions
}

# stalls_by KEYS: writes rows.csv, of the workload's region.
stalls_by() {
    pagesnoop report -q --stalls --by "$1" --format csv \
        --range "$(awk '$1 == "region" { print $2 "-" $3 }' regions)" >rows.csv
}

own_worst() {
    awk '/^0x/ && $2 > worst { worst = $2 } END { print worst }' regions
}

# bats test_tags=guest,user
@test "stalls: every first touch is timed, with the size of its new page" {
    record_stalls base 500
    stalls_by fault,page-kind,function
    assert_equal "$(head -1 rows.csv)" \
        fault,page_kind,function,faults,percent,stall_time,p99_stall,max_stall
    assert_equal "$(csv_cell rows.csv faults fault=missing page_kind=base function=timed_write)" 500
    assert_between "$(csv_cell rows.csv max_stall)" 0.00000001 "$(own_worst)"
}

@test "stalls: huge first touches agree with the program's clock, without privilege" {
    require_thp
    become_unprivileged "$WORKLOADS/stalling"
    "${AS_USER[@]}" ./pagesnoop record -q --stalls -- ./stalling huge 40 </dev/null >regions
    stalls_by address
    # The program's clock also runs while it is preempted on its way back, so most must agree, and
    # none may be longer. 3 us are for the way into the kernel and out.
    paste <(csv_cell rows.csv address) <(csv_cell rows.csv stall_time) >ours
    assert_between "$(awk 'NR == FNR { own[$1] = $2; next } $2 > own[$1] { near = -99 }
        $2 >= 0.95 * own[$1] - 3e-6 { near++ } END { print near }' regions ours)" 21 40

    run -0 pagesnoop report --stalls --where page-kind=thp
    assert_contains "$output" "timed_write"
    assert_contains "$output" "defrag is "
    assert_contains "$(pagesnoop report)" "Stalls: 40 faults on huge pages took"
    assert_contains "$(pagesnoop advise)" "as recorded, 40 faults on huge pages took"
}

@test "stalls: a write after a fork is a protection fault, and blamed on the page that it splits" {
    require_thp
    record_stalls forked 4
    stalls_by fault,page-kind
    assert_equal "$(csv_cell rows.csv faults fault=protection page_kind=base)" 4
    assert_contains "$(pagesnoop report --stalls --where function=timed_write)" "2M to 4K"
}

@test "stalls: the time of a signal handler is no stall" {
    record_stalls refused 3
    stalls_by fault
    assert_equal "$(csv_sum rows.csv faults)" 3
    pagesnoop report --stalls --format json >report.json
    assert_between "$(jq .summary.untimed report.json)" 3 99
    assert_between "$(csv_cell rows.csv max_stall)" 0 "$(awk "BEGIN { print $(own_worst) - 0.02 }")"
}

@test "stalls: lost records make no false pair" {
    record_stalls again 8000 -m 1
    stalls_by address
    assert_between "$(pagesnoop report -q --stalls --format json | jq .summary.lost)" 1 99999
    local worst
    worst=$(csv_cell rows.csv max_stall)
    assert_between "${worst:-0}" 0 "$(own_worst)"
    assert_contains "$(pagesnoop report --stalls 2>&1)" "records were lost"
}

is_in_bursts() {
    [[ $(pagesnoop report 2>/dev/null) == *"timer in bursts, "* ]]
}

@test "stalls: none is missed between the timer's bursts" {
    require_x86
    start_waiting "$WORKLOADS/stalling" again 5000
    start "$WORKLOADS/switching" >server
    wait_for_line '^ready' server
    start_recorder --stalls -s timer -p "$TARGET,$PID"
    wait_until is_in_bursts
    echo >gate
    finish "$TARGET"
    kill -INT "$RECORDER"
    finish_recorder
    stalls_by fault
    assert_equal "$(csv_sum rows.csv faults)" 5000
}

@test "stalls: top, diff, stacks, pprof and the page show them" {
    record_stalls base 100 -o few.data
    record_stalls base 300 -g
    stalls_by stack
    assert_equal "$(csv_sum rows.csv faults 'stack~;main;timed_write$')" 300
    assert_contains "$(pagesnoop report --stalls --format pprof | zcat | tr -cd 'a-z_')" stall_time
    assert_contains "$(pagesnoop report --stalls --format html)" p99_stall

    stalls_by function
    pagesnoop diff -q --stalls few.data pagesnoop.data --by function --format csv >diff.csv
    assert_near "$(csv_cell diff.csv stall_time_after function=timed_write)" \
        "$(csv_cell rows.csv stall_time)" 0

    pagesnoop top -q --stalls --by function --format csv -o top.csv -- \
        "$WORKLOADS/stalling" base 300 </dev/null >regions
    assert_equal "$(csv_sum top.csv faults function=timed_write)" 300
}

@test "stalls: they count in no other view, and what cannot be done says why" {
    record_stalls base 200 -s faults
    in_region region page-kind
    assert_equal "$(samples)" 200
    run -2 pagesnoop report --stalls --code
    assert_contains "$output" "--code does not go with --stalls"
    run -2 pagesnoop report --stalls --require-huge 90
    run -2 pagesnoop top --stalls -s timer -- true
    pagesnoop record -q -- true
    run -1 pagesnoop report --stalls
    assert_contains "$output" "pagesnoop record --stalls"
}

# record_save OPTION...: records Redis taking writes while a child holds its snapshot.
record_save() {
    local redis=(redis-cli -s socket)
    rm -f socket
    start redis-server --port 0 --unixsocket socket --save '' --enable-debug-command yes \
        --rdb-key-save-delay 100 "$@" >/dev/null
    wait_until "${redis[@]}" ping
    "${redis[@]}" debug populate 300000 key 100
    pagesnoop record -q --stalls -p "$PID" -- sh -c "${redis[*]} bgsave &&
        redis-benchmark -s socket -q -t set -r 300000 -d 100 -n 20000 -P 20"
    "${redis[@]}" shutdown nosave
    pagesnoop report --stalls --by fault,owner --format csv >rows.csv
}

# bats test_tags=accuracy
@test "stalls: Redis writing during a save, with and without THP" {
    require_tool redis-server redis-benchmark
    require_thp
    record_save
    assert_between "$(csv_sum rows.csv faults fault=protection)" 500 99999
    assert_contains "$(pagesnoop report)" "faults on base pages took"
    assert_lacks "$(pagesnoop report --stalls)" "Huge pages cause"

    MALLOC_CONF=thp:always record_save --disable-thp no
    assert_between "$(csv_sum rows.csv faults fault=protection)" 500 99999
    assert_contains "$(pagesnoop report --where fault=protection)" " on huge pages took"
}
