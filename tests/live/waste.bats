#!/usr/bin/env bats
# Zero filling: how maps measures it, what advise says of it, and what demote does about it.

load ../helpers
load ../advice

setup() {
    common_setup
    require_thp
}

start_sparse() {
    start_ready "$WORKLOADS/sparse_heap" "$@"
}

assert_within_5_percent() {
    assert_near "$1" "$2" $(($2 / 20))
}

# bats test_tags=guest,user
@test "maps: zero_bytes is within 5%, for each mapping and in all" {
    start_sparse 64 4 dense
    pagesnoop maps -p "$PID" --format csv >maps.csv
    assert_within_5_percent "$(csv_cell maps.csv zero_bytes "start=$REGION")" $((48 * MIB))
    assert_equal "$(csv_cell maps.csv zero_bytes page_kind=thp \
        "start=$(awk '/^dense/ { print $2 }' printed)")" 0
    assert_equal "$(csv_count maps.csv pid page_kind=base 'zero_bytes~.')" 0
    assert_within_5_percent "$(pagesnoop maps -p "$PID" --format json | jq .summary.zero_bytes)" \
        $((48 * MIB))
    run -0 pagesnoop maps -p "$PID"
    assert_contains "$output" "holds only zeros"
}

# bats test_tags=guest
@test "maps: what a fork shares counts once, and the search copies none of it" {
    start_sparse 32 8 fork
    local before
    before=$(smaps_bytes "$PID" Anonymous AnonHugePages Shared_Dirty)
    assert_within_5_percent "$(pagesnoop maps -p "$PID" --format json | jq .summary.zero_bytes)" \
        $((28 * MIB))
    assert_near "$(smaps_bytes "$PID" Anonymous AnonHugePages Shared_Dirty)" "$before" $((MIB / 4))
}

@test "maps: without the right to read the memory, only zero_bytes is unknown" {
    require_root
    start_sparse 8 8
    # These capabilities open smaps, and not mem.
    become_unprivileged
    run "${AS_USER[@]}" --inh-caps=+perfmon --ambient-caps=+perfmon \
        ./pagesnoop maps -p "$PID" --format json
    [[ $output != *CAP_SYS_PTRACE* ]] || skip "needs a kernel on which CAP_PERFMON opens smaps"
    assert_equal "$(jq -c '.summary | [.zero_bytes, .huge]' <<<"$output")" "[null,$((8 * MIB))]"
}

require_freeing_split() {
    require_root
    [[ -e $THP/shrink_underused ]] || skip "needs a kernel whose splits give back pages of zeros"
}

# Leaves the text on one line in `output`.
advise_text() {
    run -0 env COLUMNS=80 pagesnoop advise -q -p "$PID" --duration 100ms
    assert_between "${#lines[@]}" 2 14
    output=$(tr -s ' \n' ' ' <<<"$output")
}

@test "advise: leads with the zero filling, even of an idle process" {
    start_sparse 64 32
    advise_text
    assert_contains "${lines[1]}" "is zero filling"
    assert_contains "$output" "the program asks for huge pages"
    [[ ! -e $THP/shrink_underused ]] || assert_contains "$output" "pagesnoop demote -p $PID"
    assert_within_5_percent \
        "$(pagesnoop advise -q -p "$PID" --duration 100ms --format json | jq .summary.zero_bytes)" \
        $((62 * MIB))
}

@test "advise: offers demote unless all the zeros are out of its reach" {
    require_freeing_split
    require_root # to lock so much
    start_sparse 64 32 lock
    advise_text
    assert_contains "$output" "only a restart: locked"
    start_sparse 64 32 lock spare
    advise_text
    assert_contains "$output" "pagesnoop demote -p $PID"
    assert_lacks "$output" "only a restart"
}

@test "advise: says what khugepaged will add, in a recording too" {
    (($(<"$THP/khugepaged/max_ptes_none") >= 496)) || skip "needs max_ptes_none at its default"
    start_sparse 128 32 released read
    record_samples "$PID" 600
    run -0 pagesnoop advise -q -i run.data
    assert_contains "${lines[1]}" "khugepaged is set to add"
    assert_contains "$output" "echo 0 > $THP/khugepaged/max_ptes_none"
    assert_lacks "$output" "pagesnoop promote"
    assert_within_5_percent "$(pagesnoop advise -q -i run.data --format json |
        jq '.summary | .zero_bytes + .refill_bytes')" $((124 * MIB))
}

@test "advise: sees no waste in memory that is full, cleared by the program, or never made huge" {
    require_madvise_mode
    for kind in "64 1" "64 0" "64 32 plain"; do
        # shellcheck disable=SC2086
        start_sparse $kind
        advise_text
        assert_lacks "$output" Waste
    done
}

@test "demote: gives the zeros back, says how much, and leaves the data and full pages alone" {
    require_freeing_split
    start_sparse 32 4 dense
    checksum() {
        dd if="/proc/$PID/mem" bs=1M skip=$((REGION / MIB)) count=32 status=none | cksum
    }
    local contents before
    contents=$(checksum) before=$(smaps_bytes "$PID" Anonymous)
    pagesnoop demote -p "$PID" --dry-run --format csv >dry.csv
    assert_equal "$(head -n 1 dry.csv)" \
        action,pid,mapping,start,end,percent,extra_bytes,reason,fix,result,bytes
    assert_equal "$(csv_sum dry.csv extra_bytes result=dry-run)" $((-24 * MIB))
    assert_equal "$(smaps_bytes "$PID" Anonymous)" "$before"

    # khugepaged may fill some blocks again at any moment, but only eight in ten seconds.
    pagesnoop demote -p "$PID" --format csv >done.csv
    assert_equal "$(csv_cell done.csv bytes result=demoted "start=$REGION")" $((32 * MIB))
    assert_equal "$(csv_count done.csv pid)" 1
    assert_between "$(csv_sum done.csv extra_bytes)" $((-24 * MIB)) $((-12 * MIB))
    assert_between $((before - $(smaps_bytes "$PID" Anonymous))) $((12 * MIB)) $((24 * MIB))
    assert_equal "$(checksum)" "$contents"
}

@test "demote: leaves memory that is locked, unreadable or shared by a fork, and says why" {
    require_freeing_split
    for kind in lock:unsplittable protect:skipped fork:shared; do
        start_sparse 4 4 "${kind%:*}"
        pagesnoop demote -p "$PID" --format csv >done.csv
        assert_equal "$(csv_cell done.csv result "pid=$PID")" "${kind#*:}"
        assert_equal "$(smaps_bytes "$PID" AnonHugePages)" $((4 * MIB))
    done
}

@test "demote: a program that writes to its zeros keeps its huge pages" {
    require_freeing_split
    start_sparse 8 4 clear
    run -0 pagesnoop demote -p "$PID"
    assert_contains "$output" "writes to its zeros"
    assert_equal "$(smaps_bytes "$PID" AnonHugePages)" $((8 * MIB))
}

@test "demote: waits its turn with promote and trial" {
    require_freeing_split
    start_sparse 4 4
    run -1 flock "/proc/$PID/personality" pagesnoop demote -p "$PID"
    assert_contains "$output" "is at work on process $PID"
    assert_equal "$(smaps_bytes "$PID" AnonHugePages)" $((4 * MIB))
}
