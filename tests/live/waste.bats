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
