#!/usr/bin/env bats
# The trial of a running process. How large the gain is, the benchmark checks.

load ../helpers
load ../advice
load ../capture
load ../harm

setup() {
    common_setup
    require_x86
    require_thp
    require_root
}

teardown() {
    common_teardown
    remove_cgroups
}

QUICK=(-q --budget 128M --duration 2)
COUNTED=(--progress "cat count")

start_counted() {
    start_ready "$WORKLOADS/counted" -m 64 "$@" count
    TARGET=$PID
}

assert_intact() {
    kill -TERM "$TARGET"
    finish "$TARGET"
    assert_equal "$(tail -n 1 printed)" intact
}

# A progress command by which huge pages are worth exactly a half more: it counts the CPU time since
# its last run, weighted by the page size. The trial reads it before and after each round.
write_rigged_counter() {
    cat >rigged <<AWK
BEGIN {
    getline total <"total"; getline before <"total"; getline <"/proc/$TARGET/schedstat"; now = \$1
    while ((getline <"/proc/$TARGET/smaps_rollup") > 0) if (\$1 == "AnonHugePages:") huge = \$2
    total += (now - before) * (huge ? $1 : 1) + 1
    printf "%.0f\n%.0f\n", total, now >"total"; printf "%.0f\n", total
}
AWK
}

# bats test_tags=accuracy
@test "a trial finds a known gain, and leaves the data and the pages as they were" {
    start_counted
    write_rigged_counter 1.5
    pagesnoop trial "${QUICK[@]}" --duration 4 -p "$TARGET" --progress "awk -f rigged" --format csv >trial.csv
    assert_equal "$(head -n 1 trial.csv)" \
        variant,rounds,speedup,speedup_low,speedup_high,verdict,measure,huge_percent,extra_bytes,fix,user_time,system_time,faults,latency_ratio,latency_low,latency_high,cpu_ratio,cpu_low,cpu_high,memory_ratio,memory_low,memory_high,not_timed
    assert_near "$(csv_cell trial.csv speedup variant=huge verdict=faster measure=command extra_bytes=0)" 1.5 0.1
    assert_between "$(csv_cell trial.csv huge_percent)" 80 100
    assert_contains "$(csv_cell trial.csv fix)" MADV_HUGEPAGE
    assert_equal "$(huge_bytes)" 0
    assert_intact
}

# bats test_tags=accuracy
@test "a trial of a cgroup changes its member alone" {
    make_cgroups
    start_counted
    local outsider=$TARGET
    suspend_process "$outsider"
    start_counted
    echo "$TARGET" >"$CGROUP_MOUNT$TOP/cgroup.procs"
    write_rigged_counter 2
    run -0 pagesnoop trial "${QUICK[@]}" --cgroup "$TOP" --progress "awk -f rigged" --keep
    assert_contains "$output" "Faster on huge pages"
    assert_equal "$(smaps_bytes "$TARGET" AnonHugePages)" $((64 * MIB))
    assert_equal "$(smaps_bytes "$outsider" AnonHugePages)" 0
    assert_intact
}

# bats test_tags=accuracy
@test "--keep leaves a winning change, and no other" {
    start_counted
    write_rigged_counter 0.5
    run -0 pagesnoop trial "${QUICK[@]}" -p "$TARGET" --progress "awk -f rigged" --keep
    assert_contains "$output" "Slower on huge pages"
    assert_equal "$(huge_bytes)" 0
    write_rigged_counter 2
    run -0 pagesnoop trial "${QUICK[@]}" -p "$TARGET" --progress "awk -f rigged" --keep -v
    assert_contains "$output" "the ranges stay huge"
    assert_contains "$output" "To keep it after a restart"
    assert_equal "$(huge_bytes)" $((64 * MIB))
}

# bats test_tags=accuracy
@test "--split measures what huge pages are worth, and gives them back" {
    start_counted -k huge
    write_rigged_counter 2
    pagesnoop trial "${QUICK[@]}" -p "$TARGET" --progress "awk -f rigged" --split --format csv >trial.csv
    assert_near "$(csv_cell trial.csv speedup verdict=faster)" 2 0.2
    assert_equal "$(huge_bytes)" $((64 * MIB))
    assert_intact
}

# bats test_tags=accuracy
@test "it needs no help, and gives no figure that the profile cannot carry" {
    start_counted -a 100
    pagesnoop trial "${QUICK[@]}" -p "$TARGET" --format json >trial.json
    # Much of its time goes to arithmetic, which no page size changes.
    assert_between "$(jq '.rows[0].speedup' trial.json)" 0.75 2.5
    jq -e '.rows[0] | .rounds >= 5 and .speedup_low < .speedup and .speedup < .speedup_high' trial.json
    jq -e '.rows[0].measure == "instructions" or .rows[0].speedup == .summary.profile_speedup' trial.json
    stop "$TARGET"
    [[ $(jq -r '.rows[0].measure' trial.json) == profile ]] || return 0

    start_ready "$WORKLOADS/counted" -m 512 -k chain count
    pagesnoop trial "${QUICK[@]}" --budget 1G -p "$PID" --format json >trial.json 2>errors
    jq -e '.rows[0] | .speedup == null and .verdict == "unclear"' trial.json
    assert_contains "$(<errors)" "Give --progress"
}

# bats test_tags=accuracy
@test "calls are counted, unless that costs too much, and a thread that spins is left out" {
    start_counted -k spinner
    fails_with "no function named absent" --count absent
    fails_with "called so often" --count has_ended
    pagesnoop trial "${QUICK[@]}" -p "$TARGET" --count milestone --format json >trial.json
    assert_between "$(jq '.rows[0] | select(.measure == "calls") | .speedup' trial.json)" 0.5 4
    assert_contains "$(jq '.summary.warnings' trial.json)" "is taken to spin"
    assert_intact
}

@test "holes are the price, and are given back" {
    require_split_to_free_zeros
    start_counted -k holes -s 0.05
    local before
    before=$(smaps_bytes "$TARGET" Anonymous)
    pagesnoop trial "${QUICK[@]}" -p "$TARGET" "${COUNTED[@]}" --max-extra 16M --format json >trial.json
    assert_equal "$(jq '.rows[0].extra_bytes' trial.json)" $((16 * MIB))
    assert_near $(($(smaps_bytes "$TARGET" Anonymous) - before)) 0 $((MIB / 4))
    jq -e '.summary | .restored and .filled_bytes == 0 and .huge_after == 0' trial.json
    assert_intact
}

@test "what could not be split again is refused" {
    local kind
    for kind in locked:locked "forked:shared with a child"; do
        start_counted -k "${kind%%:*}"
        # An older kernel would not collapse it in the first place.
        [[ $(pagesnoop maps -p "$TARGET" --format csv) != *unwritten-since-fork* ]] ||
            kind=forked:unwritten-since-fork
        run -1 pagesnoop trial "${QUICK[@]}" -p "$TARGET" "${COUNTED[@]}"
        assert_contains "$output" "${kind#*:}"
        assert_contains "$output" "nothing was changed"
        assert_equal "$(huge_bytes)" 0
        stop "$TARGET"
    done
}

# fails_with MESSAGE OPTION...
fails_with() {
    run -1 pagesnoop trial "${QUICK[@]}" -p "$TARGET" "${@:2}"
    assert_contains "$output" "$1"
    assert_lacks "$output" "times as fast"
}

@test "a bad progress command gets its message, and no number" {
    # These two take the trial's whole patience, so they run meanwhile, each on a target of its own.
    start_counted
    start pagesnoop trial "${QUICK[@]}" -p "$TARGET" --progress "sleep 100" >hangs 2>&1
    local hanging=$PID standing
    start_counted
    start pagesnoop trial "${QUICK[@]}" -p "$TARGET" --progress "echo 7" >stands 2>&1
    standing=$PID
    start_counted
    fails_with "failed with status 3: sorry" --progress "echo sorry >&2; exit 3"
    fails_with "printed no number: 'many'" --progress "echo many"
    # shellcheck disable=SC2016
    fails_with "count fell" --progress 'echo $((9000000000000 - $(date +%s%3N)))'
    fails_with "several numbers" --progress "echo done=7, at=12"
    fails_with "m -q --budget 128M -p $TARGET --progress 'sleep 1; cat count'" \
        --progress "sleep 1; cat count"
    finish "$standing"
    assert_contains "$status $(<stands)" "1 pagesnoop: error: the progress command's count does not grow"
    finish "$hanging"
    assert_contains "$status $(<hangs)" "1 pagesnoop: error: the progress command did not end"
    assert_equal "$(huge_bytes)" 0
}

@test "a target that is idle, or exits, gets its message, and no number" {
    start sleep 60
    TARGET=$PID
    fails_with "the target is idle"
    start_counted
    start pagesnoop trial "${QUICK[@]}" --duration 10 -p "$TARGET" "${COUNTED[@]}" >result 2>&1
    wait_until is_huge || fail "$(<result)"
    kill -KILL "$TARGET"
    finish "$PID"
    assert_contains "$status $(<result)" "1 pagesnoop: error: the target exited"
}

@test "a survey that ranks nothing says why, even with -q" {
    start_counted
    fails_with "no ranges could be chosen (too-few-samples)" -F 29
}

@test "options that do not fit are refused" {
    run -2 pagesnoop trial
    run -2 pagesnoop trial -p $$ --max-extra 64
    run -2 pagesnoop trial --max-extra 2M -- true
    run -2 pagesnoop trial -p $$ --budget 2M --keep --split
    run -2 pagesnoop trial -p $$ --budget 2M --runs 5
    run -2 pagesnoop trial -p $$ --budget 2M -- true
    run -2 pagesnoop trial --budget 2M -- true
    run -2 pagesnoop trial --runs 2 -- true
    run -2 pagesnoop trial --runs 3 --duration 5 -- true
    run -2 pagesnoop trial -p $$ --load true
    run -2 pagesnoop trial -p $$ --count main --progress true
    run -2 pagesnoop trial --rate '(.*)' -- true
    run -2 pagesnoop trial --load true --rate 'no group' -- true
}

@test "the progress command gets the user's descriptor limit and SIGPIPE" {
    start_counted
    ulimit -S -n 500
    local piped="sh -c 'kill -PIPE \$\$' && echo ignored || echo fatal"
    fails_with "status 3: 500 $(sh -c "$piped")" --progress "echo \$(ulimit -n) \$($piped) >&2; exit 3"
}
