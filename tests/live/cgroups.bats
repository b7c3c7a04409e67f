#!/usr/bin/env bats
# Cgroups as targets. Only cgroups that the test makes are sampled.
# shellcheck disable=SC2030,SC2031

load ../helpers
load ../capture

setup() {
    common_setup
    require_root
    make_cgroups parent/child sibling
}

teardown() {
    common_teardown
    remove_cgroups
}

# Runs the three tenants under a recorder with these options.
record_tenants() {
    start_recorder -s faults "$@"
    in_cgroup parent "$WORKLOADS/tenant" base 300
    in_cgroup parent/child "$WORKLOADS/tenant" thp 10
    in_cgroup sibling "$WORKLOADS/tenant" base 77
    kill -INT "$RECORDER"
    finish_recorder
    tenant_faults --by cgroup,page-size
}

# bats test_tags=guest
@test "a cgroup includes its child and never its sibling" {
    require_thp
    record_tenants -G "$TOP/parent"
    assert_equal "$(samples "cgroup=$TOP/parent" page_size=4096)" 300
    assert_equal "$(samples "cgroup=$TOP/parent/child" page_size=2097152)" 10
    assert_equal "$(samples)" 310
    assert_near "$(csv_cell rows.csv percent page_size=2097152)" 3.23 0.01
    pagesnoop dump --format csv >dump.csv
    run -1 grep -c sibling dump.csv
}

@test "--no-recursive drops the child" {
    record_tenants --cgroup "$CGROUP_MOUNT$TOP/parent/" --no-recursive
    assert_all 300 "cgroup=$TOP/parent"
}

@test "overlapping cgroups are sampled once" {
    require_thp
    record_tenants -G "$TOP/parent/child" -G "$TOP/parent" -G "$TOP/parent" -G "$TOP/sibling"
    assert_equal "$(csv_cell rows.csv samples | xargs)" "300 77 10"
}

@test "a task that moves is counted where it was, also in a cgroup made later" {
    start_recorder -s faults -G "$TOP/parent"
    mkdir "$CGROUP_MOUNT$TOP/parent/later"
    in_cgroup parent "$WORKLOADS/tenant" base 100 \
        "$CGROUP_MOUNT$TOP/sibling/cgroup.procs" 200 "$CGROUP_MOUNT$TOP/parent/later/cgroup.procs" 400
    kill -INT "$RECORDER"
    finish_recorder
    tenant_faults --by cgroup
    assert_equal "$(samples "cgroup=$TOP/parent") $(samples "cgroup=$TOP/parent/later")" "100 400"
    assert_equal "$(samples)" 500
}

@test "a cgroup that vanishes ends its part, not the run" {
    start_recorder -s faults -G "$TOP/parent" -G "$TOP/sibling"
    rmdir "$CGROUP_MOUNT$TOP/sibling"
    in_cgroup parent "$WORKLOADS/tenant" base 50
    kill -INT "$RECORDER"
    finish_recorder
    tenant_faults --by cgroup
    assert_all 50 "cgroup=$TOP/parent"
    run -0 pagesnoop report
    assert_contains "$output" "was removed"
}

@test "timer samples of a cgroup have their page sizes and totals" {
    require_x86
    require_thp
    start_recorder -G "$TOP/parent"
    in_cgroup parent/child "$WORKLOADS/remapping" page-sizes >regions
    kill -INT "$RECORDER"
    finish_recorder
    in_region thp cgroup,page-size,page-kind
    assert_all 50 "cgroup=$TOP/parent/child"
    assert_size_never_wrong 50 2097152 thp
    assert_between "$(summary user_time)" 0.2 0.4
}

@test "a miss lists candidates, and no privilege names what is missing" {
    run -1 pagesnoop record -G "${TOP#/}x/sibling"
    assert_contains "$output" "$TOP/sibling"
    (($(</proc/sys/kernel/perf_event_paranoid) > 0)) || skip "needs perf_event_paranoid above 0"
    become_unprivileged
    run -1 "${AS_USER[@]}" ./pagesnoop record -G "$TOP/parent"
    assert_contains "$output" "perf_event_paranoid"
    assert_contains "$output" "CAP_"
}

@test "a process names the cgroup that holds it" {
    start sleep 60
    echo "$PID" >"$CGROUP_MOUNT$TOP/parent/child/cgroup.procs"
    local inside=$PID
    start sleep 60
    echo "$PID" >"$CGROUP_MOUNT$TOP/parent/child/cgroup.procs"
    pagesnoop maps --cgroup "pid:$inside" --format csv >maps.csv
    assert_between "$(csv_count maps.csv start "pid=$PID")" 1 1000
    run -1 pagesnoop maps --cgroup pid:2147483647
    assert_contains "$output" "no process '2147483647'"
}
