#!/usr/bin/env bats
# What trial and promote must not do to their target. tests/guest/counted/harm.bats has the cases that need
# two nodes, cgroup v2 or a system setting.
# shellcheck disable=SC2030,SC2031

load ../helpers
load ../advice
load ../harm

setup() {
    common_setup
    require_x86
    require_madvise_mode
    require_root
}

teardown() {
    harm_teardown
}

@test "by default memory grows by a tenth at most, and the rest is named with its share" {
    start_delicate -e 2
    local before
    before=$(smaps_bytes "$TARGET" Anonymous)
    run -0 promote
    assert_contains "$output" "Promoted 6M"
    assert_equal $(($(smaps_bytes "$TARGET" Anonymous) - before)) $((3 * MIB))
    [[ $output =~ M\ max-extra\ \([0-9]+%\ of\ the\ CPU\ time\).*--max-extra\ [0-9]+M ]]
    promote --max-extra 0 --format json >done.json
    assert_equal "$(jq -c '.summary | [.promoted_bytes, .added_bytes]' done.json)" '[0,0]'
}

@test "a target with bursts keeps the room that its peak needs, whatever --max-extra says" {
    limit_memory $((100 * MIB))
    start_delicate -m 128 -e 8 -b 60
    refuses "--max-extra"
    refuses "memory limit" --max-extra 1G
    promote --max-extra 1G --format json >done.json
    # 100M, less the reserve of 5M and the peak of over 76M.
    assert_between "$(jq .summary.added_bytes done.json)" $((10 * MIB)) $((19 * MIB))
    jq -e 'any(.rows[]; .result == "memory-limit")' done.json
    kill -TERM "$TARGET"
    finish "$TARGET"
    assert_contains "$(tail -n 1 printed)" intact
}

@test "the copies that a forked family would need are priced, and bounded" {
    limit_memory $((1024 * MIB))
    start_delicate -k forked
    [[ $(pagesnoop maps -p "$TARGET" --format csv) != *unwritten-since-fork* ]] ||
        skip "needs a kernel that collapses after a fork"
    pagesnoop advise -q -p "$TARGET" -F 10000 --duration 1 --format json >advice.json
    jq -e '.summary | .extra_bytes == .range_bytes and .extra_bytes > 100e6 and .resident < 75e6' advice.json
    local before
    before=$(charged_bytes)
    promote --format json >done.json
    assert_equal "$(jq .summary.added_bytes done.json)" $((6 * MIB))
    assert_near $(($(charged_bytes) - before)) $((6 * MIB)) "$MIB"
}

@test "memory given up by MADV_FREE is priced, and never tried" {
    start_delicate -k lazy
    refuses MADV_FREE --max-extra 1G
    promote --format json >done.json
    assert_equal "$(jq .summary.promoted_bytes done.json)" $((12 * MIB))
    assert_near "$(smaps_bytes "$TARGET" LazyFree)" $((26 * MIB)) $((MIB / 4))
}

@test "pages of zeros are left alone" {
    require_split_to_free_zeros
    start_delicate -k zeros
    refuses "only zeros"
    promote >/dev/null
    run -1 try --split
    assert_contains "$output" "only zeros"
    assert_unharmed
}

@test "memory that is moved during a trial is followed and put back" {
    require_split_to_free_zeros
    local act
    for act in move shift carve; do
        start_delicate -m 64 -e 4 -w $act
        run -1 try --max-extra 1G
        assert_contains "$(<printed) $(huge_bytes)" "acted 0"
        assert_contains "$output" "back on base pages"
        assert_unharmed
    done
}

@test "--split follows moved memory too" {
    start_delicate -m 32 -k huge -w move
    run -1 try --split
    assert_contains "$(<printed) $(huge_bytes)" "acted $((32 * MIB))"
    assert_unharmed
}

@test "huge pages that were written after a fork are put back" {
    require_split_to_free_zeros
    start_delicate -m 64 -e 4 -w rewrite
    run -0 try --max-extra 1G
    assert_contains "$(<printed)" acted
    assert_contains "$output" "back on base pages"
    assert_unharmed
}

# bats test_tags=accuracy
@test "what a new child holds is named, and never called put back" {
    start_delicate -m 32 -w fork
    run -1 try
    assert_contains "$output" "could not be put back"
    assert_lacks "$output" "back on base pages"
}

@test "a trial and a promote back out when the target needs the room" {
    require_split_to_free_zeros
    limit_memory $((170 * MIB))
    start_delicate -m 64 -e 4 -w grow -b 90
    run -1 try --max-extra 1G
    assert_contains "$output" "backed out"
    assert_equal "$(huge_bytes)" 0
    stop "$TARGET"
    harm_teardown
    limit_memory $((170 * MIB))
    start_delicate -m 64 -e 4 -w grow -b 90
    promote --max-extra 1G --format csv >done.csv
    assert_equal "$(csv_cell done.csv result | sort -u) $(huge_bytes)" "memory-pressure 0"
}

is_restored() {
    ! is_huge && grep -q "back on base pages" said
}

@test "any ending puts the pages back" {
    start_delicate -m 32
    prepare_trial
    local signal
    ulimit -c 0
    for signal in TERM QUIT KILL; do
        start setsid "${TRIAL[@]}" --duration 9 >said 2>&1
        WAIT_SECONDS=30 wait_until is_huge || fail "before $signal:" "$(<said)"
        kill -"$signal" -- -"$PID"
        finish "$PID" 2>/dev/null
        wait_until is_restored
        wait_until flock -n "/proc/$TARGET/personality" true
    done
    assert_unharmed
}

@test "a second trial or promote is refused with the pid of the first" {
    start_delicate -m 16 -k forked
    local worker
    read -r worker _ < <(pgrep -P "$TARGET")
    start pagesnoop promote -p "$TARGET" --duration 1h -v 2>said
    wait_for_line using said
    run -1 try
    assert_contains "$output" "(pid $PID) is at work on process $TARGET"
    run -1 pagesnoop promote -p "$worker"
    assert_contains "$output" "(pid $PID) is at work on process $worker"
    run -0 promote --dry-run
}
