#!/usr/bin/env bats
# Whose accesses are kept, for each kind of target and user, also beside another profiler.
# shellcheck disable=SC2016,SC2030,SC2031

load common
load ../capture

CGROUPS=/sys/fs/cgroup
[[ $SOURCE == ibs ]] && PERIOD=16384 || PERIOD=1009

# The target's main thread reads base pages on CPU 0, and its other thread THP on CPU 1.
setup_file() {
    local tasks
    launch TARGET setpriv --reuid=1000 --regid=1000 --clear-groups "$KNOWN" two
    launch BYSTANDER "$KNOWN" calls
    tasks=("/proc/$TARGET/task"/*)
    export THREAD=${tasks[1]##*/}
    taskset -p 1 "$TARGET" >/dev/null
    taskset -p 2 "$THREAD" >/dev/null
    mkdir "$CGROUPS"/{target,bystander}
    echo "$TARGET" >"$CGROUPS/target/cgroup.procs"
    echo "$BYSTANDER" >"$CGROUPS/bystander/cgroup.procs"
}

teardown_file() {
    common_teardown
    rmdir "$CGROUPS"/{target,bystander}
}

teardown() {
    common_teardown
    echo 2 >/proc/sys/kernel/perf_event_paranoid
}

# With a fixed period and CPU time, a slow host costs no samples.
record() {
    running "${AS[@]}" pagesnoop record -q -c "$PERIOD" "$@" -- "$WORKLOADS/await_cpu" 0.4 "$TARGET"
}

become_user() {
    AS=(setpriv --reuid=1000 --regid=1000 --clear-groups)
    USER_DIR=$(mktemp -d /tmp/user.XXXXXX)
    chmod 777 "$USER_DIR"
    cd "$USER_DIR" || return
}

assert_only_target() {
    assert_report pid,page-kind,backing "seen(.pid) == [$TARGET] and share(.backing == \"kernel\") == 0 and
        share(.page_kind == \"base\") > 10 and share(.page_kind == \"thp\") > 10"
}

check_task_scopes() {
    record -p "$TARGET"
    assert_only_target
    record -t "$THREAD"
    assert_report tid,page-kind "seen(.tid) == [$THREAD] and share(.page_kind == \"thp\") > 97"
    running "${AS[@]}" pagesnoop record -q -c "$PERIOD" -- "$KNOWN" two 1000000 >/dev/null
    assert_report pid,page-kind "(seen(.pid) - [$TARGET, $BYSTANDER] == seen(.pid)) and
        (seen(.pid) | length) == 1 and share(.page_kind == \"thp\") > 10"
}

check_wide_scopes() {
    record -a
    assert_report pid,comm "share(.pid == $TARGET) > 10 and share(.pid == $BYSTANDER) > 0 and
        share(.comm | startswith(\"pagesnoop\")) == 0"
    running "${AS[@]}" pagesnoop record -q -c "$PERIOD" -C 1 --duration 1
    assert_report cpu,tid "seen(.cpu) == [1] and share(.tid == $THREAD) > 10 and
        share(.tid == $TARGET) == 0"
    record --cgroup /target
    assert_only_target
}

@test "-p, -t and a command keep their own tasks' accesses" {
    check_task_scopes
}

@test "-a, -C and --cgroup keep those of the machine, a CPU and a cgroup" {
    check_wide_scopes
}

@test "top --cgroup gives each cgroup's share of huge pages" {
    running pagesnoop top --cgroup -b -n 1 -d 1 -F 1000 --format json >top.json
    assert_json top.json '(.rows | map({(.cgroup): .huge_percent}) | add) as $huge |
        $huge["/bystander"] == 0 and $huge["/target"] > 10 and $huge["/target"] < 90'
}

@test "an ordinary user gets each scope that the kernel allows" {
    become_user
    if [[ $SOURCE == ibs ]]; then
        # These kernels cannot leave their own mode out of IBS.
        run -0 "${AS[@]}" pagesnoop record -- true
        assert_contains "$output" "using the timer source"
        assert_contains "$output" "no permission to open the ibs-op event"
        echo 0 >/proc/sys/kernel/perf_event_paranoid
    else
        run -1 "${AS[@]}" pagesnoop record -s pebs -a
        assert_contains "$output" perf_event_paranoid
    fi
    check_task_scopes
    echo 0 >/proc/sys/kernel/perf_event_paranoid
    check_wide_scopes
}

@test "the hardware is shared with another profiler" {
    start pagesnoop top -a -b -d 0.2 -F 200 >top.txt
    wait_for_line "$SOURCE" top.txt
    record -a
    assert_report pid "share(.pid == $TARGET) > 10"
    record -p "$TARGET"
    assert_only_target
    # On Intel, this floor and top's cannot be set at once.
    record -p "$TARGET" --min-latency 100
    assert_only_target
    become_user
    run -1 "${AS[@]}" pagesnoop record -s "$SOURCE" -p "$TARGET" --min-latency 100
    [[ $SOURCE == ibs ]] || assert_contains "$output" "another profiler holds the hardware"
}

has_noticed() {
    pagesnoop report 2>&1 | grep -q "came online"
}

@test "a CPU that goes offline and comes back at once is sampled again" {
    start_recorder -a -c "$PERIOD"
    echo 0 >/sys/devices/system/cpu/cpu1/online
    echo 1 >/sys/devices/system/cpu/cpu1/online
    wait_until has_noticed
    taskset -c 1 "$KNOWN" two 1000000 >/dev/null
    kill -INT "$RECORDER"
    finish_recorder
    assert_report cpu,page-kind 'seen(.cpu) == [1] and share(.page_kind == "thp") > 10' \
        --where 'comm~x86_known*'
}
