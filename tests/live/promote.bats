#!/usr/bin/env bats

load ../helpers
load ../advice

setup() {
    common_setup
    require_x86
    require_thp
}

# Enough samples on a busy machine too.
QUICK=(-q -F 10000 --duration 700ms)

# Prints the address of each block of the workload that samples show to be huge.
huge_blocks() {
    record_samples "$PID" 2000
    pagesnoop report -q -i run.data --by block --where page-kind=huge --format csv >huge.csv
    csv_cell huge.csv block
}

watches_signals() {
    [[ $(readlink "/proc/$1"/fd/*) == *signalfd* ]]
}

# bats test_tags=accuracy
@test "promote makes the hot blocks huge, within its budget" {
    require_root
    require_madvise_mode
    start_ready "$WORKLOADS/hot_blocks"
    local before hot huge
    before=$(smaps_bytes "$PID" AnonHugePages)
    hot=$(awk '$1 == "hot" { print $2 }' printed)
    pagesnoop promote -q -p "$PID" --budget 128M -F 8000 --duration 1s --format csv >done.csv

    local promoted grown
    promoted=$(csv_sum done.csv bytes result=promoted)
    grown=$(($(smaps_bytes "$PID" AnonHugePages) - before))
    assert_between "$grown" $((120 * MIB)) $((128 * MIB))
    assert_equal "$promoted" "$grown"
    assert_between "$(covered done.csv "$hot" result=promoted)" 60 64

    # All that became huge is accounted for above, so the promoted blocks are huge if every block
    # that is huge lies among them.
    huge=$(huge_blocks)
    assert_between "$(grep -cFx "$hot" <<<"$huge")" 60 64
    assert_equal "$(covered done.csv "$huge" result=promoted)" "$(wc -l <<<"$huge")"
    assert_equal "$(head -n 1 done.csv)" \
        action,pid,mapping,start,end,percent,extra_bytes,reason,fix,result,bytes
}

@test "promote fills holes at the price that it named, and prints before and after" {
    require_root
    require_madvise_mode
    start_obstacle 64 sparse
    local before
    before=$(smaps_bytes "$PID" Anonymous)
    run -0 pagesnoop promote "${QUICK[@]:1}" -v -p "$PID" --budget 33M --max-extra 16M
    assert_equal "$(grep -c 'using the' <<<"$output")" 1
    assert_contains "$output" "Promoted 32M of a budget of 33M"
    assert_contains "$output" "Cost   at most 16M"
    assert_equal "$(($(smaps_bytes "$PID" Anonymous) - before))" $((16 * MIB))
    assert_between "$(awk '$1 == "before" { print $3 + 0 }' <<<"$output")" 0 1
    assert_between "$(awk '$1 == "after" { print $3 + 0 }' <<<"$output")" 20 70
}

@test "promote leads with its result, and its next step is a whole command" {
    require_root
    require_madvise_mode
    start_obstacle 64
    run -0 pagesnoop promote "${QUICK[@]}" -p "$PID"
    [[ ${lines[1]} == "Done   Promoted 64M"* ]]
    assert_between "${#lines[@]}" 5 10
    assert_equal "${lines[-1]}" "Worth  not measured yet: pagesnoop trial --split -p $PID"
}

@test "promote collapses a shared object once, whatever the shmem policy" {
    require_root
    require_shmem_never
    start_obstacle 64 memfd workers=2
    pagesnoop promote "${QUICK[@]}" -p "$PID" --budget 64M --format json >done.json
    assert_equal "$(jq .summary.promoted_bytes done.json)" $((64 * MIB))
    assert_equal "$(smaps_bytes "$(jq '.rows[0].pid' done.json)" ShmemPmdMapped)" $((64 * MIB))
}

@test "--dry-run changes nothing, and needs no privilege" {
    require_madvise_mode
    become_unprivileged "$WORKLOADS/obstacle"
    start_ready "${AS_USER[@]}" ./obstacle 64
    "${AS_USER[@]}" ./pagesnoop promote "${QUICK[@]}" -p "$PID" --budget 16M --dry-run \
        --format csv >done.csv
    assert_equal "$(csv_sum done.csv bytes result=dry-run)" $((16 * MIB))
    assert_equal "$(smaps_bytes "$PID" AnonHugePages)" 0
}

@test "promote asks for CAP_SYS_NICE before it samples" {
    become_unprivileged "$WORKLOADS/obstacle"
    start_ready "${AS_USER[@]}" ./obstacle 8 idle
    run -1 "${AS_USER[@]}" ./pagesnoop promote -p "$PID" --budget 16M --duration 1h
    assert_contains "$output" "CAP_SYS_NICE"
}

@test "promote respects MADV_NOHUGEPAGE and the prctl, and prints their restart fix" {
    require_root
    start_obstacle 64 nohuge
    run -0 pagesnoop promote "${QUICK[@]}" -p "$PID" --budget 64M
    assert_contains "$output" "Nothing was promoted"
    assert_contains "$output" "MADV_NOHUGEPAGE"
    assert_equal "$(smaps_bytes "$PID" AnonHugePages)" 0
    stop "$PID"

    start_obstacle 64 advise disable
    pagesnoop promote "${QUICK[@]}" -p "$PID" --budget 64M --format csv >done.csv
    assert_equal "$(csv_cell done.csv result reason=process-disabled | sort -u)" skipped
    assert_contains "$(fix_literals done.csv)" PR_SET_THP_DISABLE
    assert_equal "$(smaps_bytes "$PID" AnonHugePages)" 0
}

@test "promote says so when the process has gone" {
    require_root
    start_obstacle 128 late seconds=1.5
    run -1 pagesnoop promote -q -p "$PID" --budget 16M --duration 60s --format csv -o done.csv
    assert_contains "$output" "went away"
    assert_equal "$(csv_sum done.csv bytes result=gone)" $((16 * MIB))
}

@test "a signal during the first run changes nothing" {
    require_root
    require_madvise_mode
    start_obstacle 64
    local target=$PID
    start pagesnoop promote -p "$target" --budget 16M --duration 1h 2>errors
    wait_until watches_signals "$PID"
    kill -INT "$PID"
    finish "$PID"
    assert_equal "$status" 1
    assert_equal "$(smaps_bytes "$target" AnonHugePages)" 0
}

@test "promote needs a process, whole huge pages and a source that shows heat" {
    run -2 pagesnoop promote --budget 2M
    run -2 pagesnoop promote -p $$ --budget 1M
    run -2 pagesnoop promote -p $$ --budget 2M --source faults
    assert_contains "$output" "first touches"
}

@test "a process whose main thread has exited is not said to be gone" {
    require_root
    start_obstacle 64 late leaderless
    wait_until grep -q '^State:.Z' "/proc/$PID/status"
    run -1 pagesnoop promote "${QUICK[@]}" -p "$PID" --budget 64M
    assert_contains "$output" "the main thread of process $PID has exited"
}

@test "memory that is unwritten since a fork is promoted, or the fork is named" {
    require_root
    require_madvise_mode
    start_obstacle 32 workers=1 idle
    local reason
    reason=$(region_reason)
    start_obstacle 32 forked stream=read
    run pagesnoop promote "${QUICK[@]}" -p "$PID" --max-extra 32M
    if [[ $reason != not-advised ]]; then
        assert_equal "$reason $(smaps_bytes "$PID" AnonHugePages)" "not-advised+unwritten-since-fork 0"
        assert_contains "$output" "not been written since a fork"
    else
        assert_equal "$(smaps_bytes "$PID" AnonHugePages)" $((32 * MIB))
    fi
}

@test "live commands give the capture's warnings, and blame no busy target for a low rate" {
    start_obstacle 64
    local command
    for command in advise "promote --dry-run"; do
        # shellcheck disable=SC2086
        run -0 pagesnoop $command -q -p "$PID" -F 5 --duration 1.1
        assert_contains "$output" "faster (-F)"
        assert_lacks "$output" "hardly ran"
    done
    # A ring of one page overflows while we are stopped.
    local target=$PID
    for command in "advise --duration 1h" "promote --dry-run --duration 1h" "top -d 1h --format csv"; do
        # shellcheck disable=SC2086
        start pagesnoop $command -q -p "$target" -F 10000 -m 1 >/dev/null 2>errors
        wait_until watches_signals "$PID"
        "$WORKLOADS/await_cpu" 0.1 "$target"
        suspend_process "$PID"
        "$WORKLOADS/await_cpu" 0.1 "$target"
        kill -CONT "$PID"
        "$WORKLOADS/await_cpu" 0.1 "$target"
        kill -INT "$PID"
        finish "$PID"
        grep -E 'warning: .*records (were )?lost' errors
    done
}
