#!/usr/bin/env bats
# The timer on targets that switch too often to be sampled all the time.

load ../helpers
load ../capture

setup() {
    require_x86
    common_setup
}

teardown() {
    common_teardown
    remove_cgroups
}

# start_server HABIT...: sets TARGET.
start_server() {
    start "$WORKLOADS/switching" "$@" >regions
    TARGET=$PID
    wait_for_line '^ready' regions
}

# has_rows LEAST KEYS KEY=VALUE...: whether the recording so far has so many such samples.
has_rows() {
    pagesnoop report -q --by "$2" --format csv >rows.csv 2>/dev/null &&
        (($(samples "${@:3}") >= $1))
}

is_in_bursts() {
    [[ $(pagesnoop report 2>/dev/null) == *"timer in bursts, "* ]]
}

stop_recorder() {
    kill -INT "$RECORDER"
    finish_recorder
}

# region_share LABEL: its percentage of the accesses to the server's two regions.
region_share() {
    local start
    start=$(awk -v label="$1" '$1 == label { print $2 }' regions)
    pagesnoop report -q --by mapping --where 'mapping=[anon]' --format csv >rows.csv
    csv_sum rows.csv percent "start=$start"
}

@test "a server that switches at every request is sampled in bursts, and says so" {
    start_server
    start_recorder -s timer -p "$TARGET" --duration 2s
    finish_recorder
    assert_between "$(summary duty)" 0.3 15
    assert_equal "$(summary lost)" 0
    is_in_bursts
    assert_between "$(summary user_time)" 0.01 5
    in_region usual page-size,page-kind
    assert_size_never_wrong 3 4096 base
    run -0 pagesnoop report --interval 10ms
    assert_contains "$output" "bursts came up to"
}

@test "-F, and a target that does not switch, are sampled all the time" {
    start_server
    pagesnoop record -q -s timer -p "$TARGET" -F 999 --duration 0.3s
    assert_equal "$(summary duty)" 100
    kill -USR1 "$TARGET"
    record_for 0.3 "$TARGET" -s timer
    assert_equal "$(summary duty)" 100
}

has_usual_period() {
    pagesnoop dump -q --where function=never_sleep --format csv >dump.csv 2>/dev/null &&
        (($(csv_count dump.csv period period=1001001) >= 100))
}

@test "sampling is continuous again, at the usual rate, once the switching ends" {
    start_server
    start_recorder -s timer -p "$TARGET"
    wait_until is_in_bursts
    kill -USR1 "$TARGET"
    wait_until has_usual_period
    stop "$TARGET"
    finish_recorder
}

has_two_late_workers() {
    has_rows 1 pid,function,page-size function=late_work page_size=4096 &&
        (($(csv_count rows.csv pid function=late_work page_size=4096) == 2))
}

@test "a program and a process that start between bursts are found, and the target's end" {
    start_server
    start_recorder -s timer -p "$TARGET"
    wait_until is_in_bursts
    kill -USR2 "$TARGET"
    wait_until has_two_late_workers
    stop "$TARGET"
    finish_recorder
}

@test "a command is sampled in bursts, and keeps its exit status" {
    run -124 pagesnoop record -q -s timer -- timeout 2 "$WORKLOADS/switching"
    assert_between "$(summary duty)" 0.3 60
    assert_between "$(summary faults)" 32768 100000
}

@test "a cgroup is sampled in bursts" {
    require_root
    make_cgroups server
    start_server
    echo "$TARGET" >"$CGROUP_MOUNT$TOP/server/cgroup.procs"
    start_recorder -s timer -G "$TOP"
    wait_until is_in_bursts
    wait_until has_rows 50 cgroup,page-size "cgroup=$TOP/server" page_size=4096
    stop_recorder
}

@test "an ordinary user gets bursts too, in top as well" {
    require_unprivileged_perf
    become_unprivileged "$WORKLOADS/switching"
    start "${AS_USER[@]}" ./switching >regions
    wait_for_line '^ready' regions
    "${AS_USER[@]}" ./pagesnoop top -b -s timer -p "$PID" -d 1 -n 2 --format json >top.json
    assert_between "$(jq -s '.[1].summary.duty' top.json)" 0.1 15
}

@test "--origins sees the faults between bursts" {
    start_server
    start_recorder -s timer --origins -p "$TARGET"
    wait_until is_in_bursts
    kill -USR2 "$TARGET"
    wait_until has_rows 20 function,origin function=late_work 'origin~named_region|main'
    stop_recorder
    assert_between "$(summary duty)" 0.3 60
}

# bats test_tags=accuracy
@test "a periodic server has its true shares" {
    start_server periodic
    pagesnoop record -q -s timer -p "$TARGET" --duration 15s
    assert_between "$(summary duty)" 0.3 15
    # Some 300 bursts allow no less: a share of 30% has a standard error of 2.6 points.
    assert_near "$(region_share other)" 30 11
}

# bats test_tags=accuracy
@test "a few busy threads among hundreds are all found, though a burst takes only some" {
    start_server crowded helped
    pagesnoop record -q -s timer -p "$TARGET" --duration 6s
    assert_between "$(summary duty)" 0.1 15
    in_region usual page-size,page-kind
    assert_size_never_wrong 10 4096 base
    assert_between "$(region_share other)" 55 98
}
