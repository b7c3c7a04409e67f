#!/usr/bin/env bats
# promote --watch on this kernel. tests/unit/test_watch.c replays its decisions.

load ../helpers
load ../advice
load ../harm

setup() {
    common_setup
    require_x86
    require_madvise_mode
}

teardown() {
    harm_teardown
}

start_shifting() {
    require_root
    start_ready "${LIMITED[@]}" "$WORKLOADS/shifting" "$@"
    TARGET=$PID
}

start_watcher() {
    start pagesnoop promote --watch --format json "$@" >watched.json
    WATCHER=$PID
}

# has_reported FILTER: whether any line so far passes this test of jq's.
has_reported() {
    jq -se "map($1) | any" watched.json >/dev/null 2>&1
}

# has_promoted_in QUARTER: three quarters of that quarter of a table of 128M.
has_promoted_in() {
    local start end
    printf -v start 0x%x $((REGION + $1 * 32 * MIB))
    printf -v end 0x%x $((start + 32 * MIB))
    jq -se "[.[].rows[] | select(.result == \"promoted\" and .start >= \"$start\" and
        .end <= \"$end\").bytes] | add >= $((24 * MIB))" watched.json >/dev/null 2>&1
}

is_mostly_huge() {
    (($(huge_bytes) >= 24 * MIB))
}

end_watcher() {
    kill -INT "$WATCHER"
    finish "$WATCHER"
    assert_equal "$status" 0
}

last() {
    tail -n 1 watched.json | jq -c ".summary | $1"
}

@test "--watch follows a hot set that moves, within its budget, and leaves the pages at its end" {
    start_shifting 128
    start_watcher -p "$TARGET" --budget 32M
    wait_until has_promoted_in 0
    kill -USR1 "$TARGET"
    wait_until has_promoted_in 1
    end_watcher
    assert_between "$(huge_bytes)" $((24 * MIB)) $((32 * MIB))
    assert_equal "$(last '[.final, .held_bytes, .promoted_bytes - .demoted_bytes]')" \
        "[true,$(huge_bytes),$(huge_bytes)]"
    run ! has_reported ".summary.held_bytes > $((32 * MIB))"
}

@test "--watch keeps to --max-extra" {
    require_root
    start_delicate -m 32 -e 2
    local before
    before=$(smaps_bytes "$TARGET" Anonymous)
    start_watcher -p "$TARGET" --max-extra 5M -F 4000
    wait_until has_reported '.rows[].result == "max-extra"'
    end_watcher
    assert_equal "$(($(smaps_bytes "$TARGET" Anonymous) - before)) $(last .added_bytes)" \
        "$((5 * MIB)) $((5 * MIB))"
}

# bats test_tags=accuracy
@test "--watch gives memory back when the target needs the room" {
    require_root
    require_split_to_free_zeros
    limit_memory $((170 * MIB))
    start_delicate -m 64 -e 4 -w grow -b 90
    start_watcher -p "$TARGET" --max-extra 1G -F 4000
    wait_until has_reported '.rows[] | .action == "demote" and .result == "memory-pressure"'
    wait_for_line acted printed
    assert_equal "$(huge_bytes)" 0
}

# bats test_tags=accuracy
@test "--watch waits while a child shares the memory, and follows an exec" {
    start_shifting 128
    start_watcher -p "$TARGET"
    wait_until has_promoted_in 0
    kill -USR2 "$TARGET"
    wait_for_line child printed
    wait_until has_reported '.rows[].result == "shared"'
    # The fork may have overtaken one collapse.
    assert_between "$(huge_bytes)" 0 $((2 * MIB))
    kill "$(awk '$1 == "child" { print $2 }' printed)"
    wait_until is_mostly_huge
    kill -ALRM "$TARGET"
    wait_until awk '/^ready/ { starts++ } END { exit starts < 2 }' printed
    wait_until is_mostly_huge
    stop "$TARGET"
    finish "$WATCHER"
    assert_equal "$status $(last .final)" "0 true"
}

# bats test_tags=accuracy
@test "--watch takes back what it added to cold blocks that a fork broke up" {
    require_split_to_free_zeros
    start_shifting 128 sparse
    local before
    before=$(smaps_bytes "$TARGET" Anonymous)
    start_watcher -p "$TARGET" --max-extra 16M
    wait_until has_promoted_in 0
    kill -USR2 "$TARGET"
    wait_for_line child printed
    kill -USR1 "$TARGET"
    wait_until has_reported '.rows[].result == "gone"'
    kill "$(awk '$1 == "child" { print $2 }' printed)"
    wait_until has_promoted_in 1
    end_watcher
    assert_between $(($(smaps_bytes "$TARGET" Anonymous) - before)) $((12 * MIB)) $((16 * MIB))
}

# bats test_tags=accuracy
@test "shared memory keeps its share of the budget, and a misaligned segment gets its cure" {
    require_shmem_never
    start_shifting 128 shared
    start_watcher -p "$TARGET" --budget 40M -F 4000
    wait_until has_promoted_in 0
    kill -USR1 "$TARGET"
    wait_until has_reported ".summary.held_bytes == $((40 * MIB))"
    end_watcher
    assert_equal "$(smaps_bytes "$TARGET" ShmemPmdMapped) $(last .demoted_bytes)" "$((40 * MIB)) 0"
    stop "$TARGET"

    start_shifting 128 shared misaligned
    start pagesnoop promote --watch -p "$TARGET" -F 4000 >said
    wait_for_line "restart the program after: echo advise > .*/shmem_enabled$" said
    run -0 promote --dry-run
    assert_contains "$output" "echo advise > $THP/"
}

@test "--watch --dry-run changes nothing; a real run without CAP_SYS_NICE starts nothing" {
    become_unprivileged "$WORKLOADS/shifting"
    run -1 "${AS_USER[@]}" ./pagesnoop promote --watch -- echo it ran
    assert_contains "$output" CAP_SYS_NICE
    assert_lacks "$output" "it ran"
    start_ready "${AS_USER[@]}" ./shifting 128
    TARGET=$PID
    start "${AS_USER[@]}" ./pagesnoop promote --watch --dry-run -p "$TARGET" >said
    wait_for_line "would promote" said
    assert_equal "$(huge_bytes)" 0
}

@test "a watched command gets its signals, keeps its output and its status, and outlives us" {
    require_root
    run -7 --separate-stderr pagesnoop promote --watch -- sh -c 'echo mine; exit 7'
    assert_equal "$output" mine
    local format
    for format in text json; do
        run -7 bash -c "exec &> >(:); wait \$!; pagesnoop promote --watch --format $format -- sh -c 'exit 7'"
    done
    run -127 pagesnoop promote --watch -- ./missing
    start pagesnoop promote --watch -- "$WORKLOADS/shifting" 8 >printed 2>said
    wait_for_line ready printed
    kill -USR2 "$PID"
    wait_for_line child printed
    kill -TERM "$PID"
    finish "$PID"
    assert_equal "$status" 143

    # A child of the command is watched too.
    # shellcheck disable=SC2016
    start pagesnoop promote --watch -- sh -c '"$0" 128 & echo $! >pid; wait' "$WORKLOADS/shifting" \
        >printed 2>said
    wait_for_line promoted said
    kill -KILL "$PID"
    finish "$PID" 2>/dev/null
    kill -USR2 "$(<pid)"
    wait_for_line child printed
    kill "$(<pid)"
}

@test "--watch names the options that it cannot honour" {
    run -2 pagesnoop promote --watch --code -p $$
    assert_contains "$output" "--watch and --code"
    run -2 pagesnoop promote -- true
    assert_contains "$output" "--watch -- COMMAND"
    run -2 pagesnoop promote --watch
}
