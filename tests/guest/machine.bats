#!/usr/bin/env bats
# Whole-machine recording, and what needs the machine's own settings changed.
# shellcheck disable=SC2030,SC2031

load ../helpers
load ../capture

teardown() {
    common_teardown
    remove_cgroups
    echo 1 >/sys/devices/system/cpu/cpu1/online
    echo 2 >/proc/sys/kernel/perf_event_paranoid
    [[ ! -e v1/tasks ]] || leave_v1
}

# Unmounted with a cgroup still dying, the hierarchy would keep the controller for good.
leave_v1() {
    wait_until grep -Eq '^perf_event\s+[0-9]+\s+1\s' /proc/cgroups
    umount v1
    wait_until grep -Eq '^perf_event\s+0\s' /proc/cgroups
}

@test "-a samples everyone but pagesnoop and the idle task" {
    start_recorder -a
    "$WORKLOADS/remapping" page-sizes >regions
    kill -INT "$RECORDER"
    finish_recorder
    in_region thp comm,page-size,page-kind
    assert_size_never_wrong 20 2097152 thp
    pagesnoop report --by pid --format csv >rows.csv
    assert_equal "$(samples "pid=$RECORDER") $(samples pid=0)" "0 0"
}

@test "-C alone covers that CPU, with the mappings made on the others" {
    start_recorder -s faults -C 1
    "$WORKLOADS/family" two-cpus >regions
    kill -INT "$RECORDER"
    finish_recorder
    in_region on-1 cpu,mapping
    assert_all 16 cpu=1 mapping=/memfd:two-cpus
    in_region on-0 cpu
    assert_equal "$(samples)" 0
}

@test "a CPU that goes offline ends its part, not the run" {
    start_recorder -s faults -a
    echo 0 >/sys/devices/system/cpu/cpu1/online
    "$WORKLOADS/tenant" base 200
    kill -INT "$RECORDER"
    finish_recorder
    tenant_faults --by cpu
    assert_all 200 cpu=0
    run -0 pagesnoop report
    assert_contains "$output" "offline"
    pagesnoop record -q -s faults -- "$WORKLOADS/tenant" base 30
    tenant_faults --by cpu
    assert_all 30 cpu=0
}

@test "a CPU that comes online is sampled, for a command and for the whole machine" {
    local online=/sys/devices/system/cpu/cpu1/online
    echo 0 >$online
    pagesnoop record -q -s faults -- sh -c "echo 1 >$online; taskset -c 1 $WORKLOADS/tenant base 40"
    tenant_faults --by cpu
    assert_all 40 cpu=1

    echo 0 >$online
    start_recorder -s faults -a
    echo 1 >$online
    wait_until sh -c 'pagesnoop report 2>&1 | grep -q "came online"'
    taskset -c 1 "$WORKLOADS/tenant" base 50
    kill -INT "$RECORDER"
    finish_recorder
    tenant_faults --by cpu
    assert_all 50 cpu=1
}

# check_cpu_returns OPTION...: the target must hold the cgroup `tenant`.
check_cpu_returns() {
    local online=/sys/devices/system/cpu/cpu1/online
    start_recorder "$@"
    echo 0 >$online
    echo 1 >$online
    wait_until sh -c 'pagesnoop report 2>&1 | grep -q "came online"'
    wait_until is_sampled_on_cpu_1
    kill -INT "$RECORDER"
    finish_recorder
}

is_sampled_on_cpu_1() {
    in_cgroup tenant taskset -c 1 dd if=/dev/zero of=/dev/null bs=1 count=20000 status=none
    pagesnoop report -q --by cpu,comm --format csv >rows.csv 2>/dev/null
    (($(samples cpu=1 comm=dd) > 0))
}

@test "a CPU that goes offline and comes back at once is sampled again" {
    make_cgroups tenant
    check_cpu_returns -s faults -a
    check_cpu_returns -s timer -C 1
    check_cpu_returns -s faults --cgroup "$TOP"
}

@test "without privilege, the message names the setting or the capability" {
    become_unprivileged
    run -1 "${AS_USER[@]}" ./pagesnoop record -a
    assert_contains "$output" "perf_event_paranoid"
    assert_contains "$output" "CAP_PERFMON"
    echo 3 >/proc/sys/kernel/perf_event_paranoid
    run -1 "${AS_USER[@]}" ./pagesnoop record -- true
    assert_contains "$output" "CAP_SYS_ADMIN"
    [[ ! -e pagesnoop.data ]]
}

@test "on a hybrid host, cgroups are those of v1's perf_event controller" {
    mkdir v1
    # The controller cannot leave v2 while cgroups removed by earlier tests are still dying.
    wait_until mount -t cgroup -o perf_event none v1
    make_cgroups web.service/worker other
    assert_equal "$CGROUP_MOUNT" "$PWD/v1"
    start_recorder -s faults -G web
    in_cgroup web.service/worker "$WORKLOADS/tenant" hugetlb 3
    in_cgroup other "$WORKLOADS/tenant" base 9
    kill -INT "$RECORDER"
    finish_recorder
    tenant_faults --by cgroup,page-kind
    assert_all 3 "cgroup=$TOP/web.service/worker" page_kind=hugetlb
}
