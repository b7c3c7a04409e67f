#!/usr/bin/env bats
# What the samples say of accesses whose shares, levels and stacks are known.
# shellcheck disable=SC2016

load common

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    mkfifo orders answers
    launch MIX sh -c 'exec "$0" mix <>orders 2<>answers' "$KNOWN"
}

teardown_file() {
    common_teardown
}

# record_mix MILLIONS [OPTION...]: the work is fixed, so a slow host costs no samples.
record_mix() {
    running pagesnoop record -q -p "$MIX" "${@:2}" -- \
        sh -c 'cd "$0" && echo "$1" >orders && read -r <answers' "$BATS_FILE_TMPDIR" "$1"
}

# shares AMONG BASE THP HUGETLB GIGANTIC: prints a condition for assert_report.
shares() {
    echo "(share(.page_size == 4096; $1) | near($2)) and (share(.page_kind == \"thp\"; $1) | near($3))
        and (share(.page_kind == \"hugetlb\" and .page_size == 2097152; $1) | near($4))
        and (share(.page_size == 1073741824; $1) | near($5))"
}

@test "record -p and report --by-page-size give the true shares" {
    local wanted=(40 30 20 10)
    [[ $SOURCE == pebs ]] || wanted=(25 25 25 25)
    record_mix 30
    pagesnoop report --by-page-size --format json >report.json
    assert_json report.json "$(shares true "${wanted[@]}") and .summary.coverage > 95"
}

# Base pages miss the TLB, and the others do not.
assert_tlb() {
    assert_report cpu,op,page-size,tlb "seen(.cpu) == [$1] and share(.tlb == \"miss\"; .page_size > 4096) < 3 and
        share(.tlb == \"miss\"; .page_size == 4096 and .op == \"load\") > 75"
}

@test "each kind of core is sampled, and loads and stores have their own shares" {
    # Enough for 3 points to be over four standard errors. IBS has one event for both.
    local millions=25
    [[ $SOURCE == pebs ]] || millions=60
    taskset -p 1 "$MIX" >/dev/null
    record_mix 8
    assert_tlb 0
    taskset -p 2 "$MIX" >/dev/null
    record_mix "$millions" --op both
    assert_tlb 1
    assert_report op,page-size,page-kind \
        "$(shares '.op == "load"' 40 30 20 10) and $(shares '.op == "store"' 10 20 30 40)"
    # Nearly every access goes to RAM. Of a store, some CPUs tell only what it missed.
    local level='"ram", "remote-ram"'
    [[ $SOURCE != ibs ]] || level='"l2-miss"'
    [[ $PAGESNOOP_PMU != @(skylake|ice-lake) ]] || level='"l1-miss"'
    assert_report op,level "share(.level | IN(\"ram\", \"remote-ram\"); .op == \"load\") > 90 and
        share(.level | IN($level); .op == \"store\") > 90"
}

@test "--tlb-misses keeps the page walks, which are on base pages" {
    record_mix 8 --tlb-misses
    # Huge pages miss only after a context switch.
    assert_report page-size,tlb 'seen(.tlb) == ["miss"] and share(.page_size == 4096) > 90'
}

@test "--min-latency keeps the loads from the other node" {
    # The 1G page is on node 1.
    taskset -p 1 "$MIX" >/dev/null
    record_mix 8 --min-latency 400
    assert_report op,level,page-size 'seen([.op, .level]) == [["load", "remote-ram"]] and
        share(.page_size == 1073741824) > 0 and all(.rows[]; .mean_latency >= 400)'
}

@test "--kernel adds the kernel's accesses to a process's memory" {
    LAUNCHED='' launch FILLED "$KNOWN" kernel
    LAUNCHED=$FILLED running pagesnoop record -q -p "$FILLED" --duration 1 --op store --kernel -g
    assert_report object,page-size,stack '(.rows[0] | .object == "[kernel]" and
        .page_size == 4096 and .percent > 30 and (.stack | test("^_start;.*;main;.*read.*;vfs_read;")))'
}

@test "-g gives each access its own callers, though the interrupt comes later" {
    LAUNCHED='' launch CALLS "$KNOWN" calls
    LAUNCHED=$CALLS running record_for 3 "$CALLS" -g -F 500 -m 4096
    # A stack may be cut, but what remains must be true. get_any runs twice within one skid.
    assert_report variable,stack '
        {first: "via_first;get_first", second: "via_second;middle;get_second",
         third: "via_third;get_any", fourth: "via_fourth;get_any"} as $paths |
        def path: ";main;" + $paths[.variable];
        def is_whole: path as $path | .stack | endswith($path);
        def is_true: (.stack | ltrimstr("[cut]")) as $rest | is_whole or (path | endswith($rest));
        .rows |= map(select($paths[.variable // ""])) |
        seen(.variable) == ($paths | keys) and all(.rows[]; is_true) and
        share(is_whole; .variable == "first" or .variable == "second") > 90'
}

@test "threads too brief for a sample are sampled or said to be missing" {
    # A thread's reads are less than a period, and half of all.
    local period=4999
    [[ $SOURCE == pebs ]] || period=100000
    LAUNCHED='' launch BRIEF "$KNOWN" brief 8000
    LAUNCHED=$BRIEF running pagesnoop record -q -p "$BRIEF" --duration 3 -c "$period"
    assert_report page-kind 'share(.page_kind == "thp") > 20 or
        (.summary.coverage > 30 and .summary.coverage < 70)'
}

@test "locality is the page's node against the CPU's" {
    # The 1G page is on node 1.
    taskset -p 1 "$MIX" >/dev/null
    record_mix 4
    assert_report locality,snoop 'share(.locality == "remote") > 95 and
        share(.snoop == "modified") < 1' --where page-size=1G
    taskset -p 2 "$MIX" >/dev/null
    record_mix 4
    assert_report locality 'share(.locality == "local") > 95' --where page-size=1G
}

has_relayed() {
    pagesnoop report -q --by cpu,op --where variable=baton --format json 2>/dev/null |
        jq -e '[.rows[] | select(.samples >= 30)] | length == 4' >/dev/null
}

@test "snoop finds the lines that another core wrote" {
    LAUNCHED='' launch RELAY "$WORKLOADS/sharing" relay
    start pagesnoop record -q -p "$RELAY" --op both -c "$([[ $SOURCE == ibs ]] && echo 4000 || echo 503)"
    LAUNCHED=$RELAY WAIT_SECONDS=200 running wait_until has_relayed
    kill -INT "$PID"
    finish "$PID"
    # Zen 3 does not tell the state of a line.
    local state='"modified"'
    [[ $PAGESNOOP_PMU != zen3 ]] || state=null
    assert_report cpu,snoop "share(.snoop == $state; .cpu == 0) > 50 and
        share(.snoop == $state; .cpu == 1) > 50" --where variable=baton --where op=load

    LAUNCHED='' launch READING "$WORKLOADS/sharing" reading
    # Its loads all hit the first level, which is below the default floor of PEBS.
    local options=(--op both)
    [[ $SOURCE == ibs ]] || options=(--min-latency 3)
    LAUNCHED=$READING running record_for 1 "$READING" "${options[@]}"
    assert_report cacheline,snoop '.rows[0] | .snoop == "none" and .percent > 95 and .threads == 2' \
        --where variable=counters
    assert_lacks "$(pagesnoop report)" "will not help"
}
