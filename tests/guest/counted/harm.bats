#!/usr/bin/env bats
# What trial and promote must not do, where that takes two nodes, cgroup v2 or a system setting.
# shellcheck disable=SC2030,SC2031

load ../../helpers
load ../../advice
load ../../harm

FOLIOS=$THP/hugepages-64kB/enabled

setup() {
    common_setup
    in_guest || skip "needs a guest"
}

teardown() {
    harm_teardown
    ! in_guest || [[ ! -e $FOLIOS ]] || echo never >"$FOLIOS"
}

@test "an interleaved table stays on its nodes" {
    start_delicate -m 32 -k interleaved
    refuses "several NUMA nodes"
    promote --format csv >done.csv
    assert_equal "$(csv_cell done.csv result | sort -u)" several-nodes
    assert_contains "$(<"/proc/$TARGET/numa_maps")" "N0=4096 N1=4096"
}

@test "multi-size huge pages are never tried" {
    [[ -e $FOLIOS ]] || skip "needs a kernel with mTHP"
    echo always >"$FOLIOS"
    start_delicate -m 32
    refuses "multi-size"
}

@test "promote verifies its work, and stops short of memory.high" {
    limit_memory $((48 * MIB)) memory.high
    start_delicate -e 2
    promote --max-extra 1G --format json >done.json
    assert_equal "$(jq -c '[.rows[].result] | unique' done.json)" '["memory-limit","promoted"]'
    assert_equal "$(jq .summary.promoted_bytes done.json)" "$(huge_bytes)"
    assert_between "$(<"$LIMIT_CGROUP/memory.peak")" $((38 * MIB)) $((48 * MIB))
    grep -qx 'high 0' "$LIMIT_CGROUP/memory.events"
}

@test "memory that is unwritten since a fork is refused, and the fork is named" {
    start_obstacle 32 workers=1 idle
    assert_equal "$(region_reason)" not-advised+unwritten-since-fork
    start_obstacle 32 forked stream=read
    TARGET=$PID
    run promote --max-extra 32M
    assert_contains "$output" "not been written since a fork"
    assert_equal "$(huge_bytes)" 0
}

@test "a trial fills holes only where a split gives them back" {
    start_delicate -m 32 -e 2
    if [[ -e $THP/shrink_underused ]]; then
        try --max-extra 1G --format json >trial.json
        jq -e '.rows[0].extra_bytes > 8e6 and .summary.restored' trial.json
    else
        refuses "keeps filled" --max-extra 1G
    fi
    assert_unharmed
}
