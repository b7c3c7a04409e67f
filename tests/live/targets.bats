#!/usr/bin/env bats
# Whom a recording covers. The faults source makes the answers exact: each slice is 16 faults.
# shellcheck disable=SC2030,SC2031,SC2016

load ../helpers
load ../capture

# bats test_tags=guest,user
@test "-p covers every thread and descendant" {
    start_waiting "$WORKLOADS/family" household
    record_released -s faults -p "$TARGET"
    in_region arena pid,tid
    assert_equal "$(csv_cell rows.csv samples | xargs)" "16 16 16"
    assert_equal "$(samples "pid=$TARGET")" 32
}

@test "--no-children keeps the threads and leaves the child out" {
    start_waiting "$WORKLOADS/family" household
    record_released -s faults -p "$TARGET" --no-children
    in_region arena pid
    assert_all 32 "pid=$TARGET"
    pagesnoop record -q -s faults --no-children -- "$WORKLOADS/family" household >regions </dev/null
    in_region arena pid
    assert_equal "$(csv_cell rows.csv samples)" 32
}

second_thread() {
    local task
    for task in "/proc/$TARGET/task"/*; do
        [[ ${task##*/} == "$TARGET" ]] || echo "${task##*/}"
    done
}

@test "-t covers the named thread only" {
    start_waiting "$WORKLOADS/family" household
    tid=$(second_thread)
    record_released -s faults -t "$tid"
    in_region arena tid
    assert_equal "$(samples)" 16
    pagesnoop report --by tid --format csv >rows.csv
    assert_all 16 "tid=$tid"
}

# bats test_tags=guest
@test "-t knows the mappings that other threads make, and ends with its thread" {
    start_waiting "$WORKLOADS/family" lent-mapping
    start_recorder -s faults -t "$(second_thread)"
    echo >gate
    finish_recorder
    in_region arena mapping
    assert_all 16 mapping=/memfd:lent
}

@test "ids are taken as pidof and pgrep print them, and a repeated one counts once" {
    start sleep 60
    sleeper=$PID
    start_waiting "$WORKLOADS/family" threads 2
    start_recorder -s faults -p "$TARGET $sleeper"$'\n'"$TARGET," "$sleeper"
    echo >gate
    finish "$TARGET"
    kill "$sleeper"
    finish_recorder
    in_region arena pid
    assert_equal "$(samples)" 32
}

@test "threads born during the attach are counted once" {
    start_waiting "$WORKLOADS/family" births 1500
    record_released -s faults -p "$TARGET"
    born=$(awk '$1 == "born" { print $2 }' regions)
    in_region arena tid
    assert_equal "$(csv_count rows.csv tid samples=16)" "$born"
    assert_equal "$(samples)" $((16 * born))
    assert_near "$(summary faults)" "$(summary samples)" $((16 * born / 50 + 16))
}

@test "a fork that is under way during the attach is covered" {
    for _ in {1..6}; do # about half of the attaches meet one
        rm -f gate regions
        start_waiting "$WORKLOADS/family" slow-forks 300
        record_released -s faults -p "$TARGET"
        born=$(awk '$1 == "born" { print $2 }' regions)
        in_region arena pid
        assert_equal "$(csv_count rows.csv pid samples=16)" "$born"
        assert_equal "$(samples)" $((16 * born))
    done
}

@test "2,000 threads attach under a soft limit of 1,024 descriptors" {
    (($(ulimit -Hn) > 2000 * (3 + 3 * $(getconf _NPROCESSORS_ONLN)))) ||
        skip "needs a higher hard limit on open files"
    start_waiting "$WORKLOADS/family" crowd 2000
    ulimit -Sn 1024
    start_recorder -s faults -p "$TARGET"
    echo >gate
    wait_for_line '^touched' regions
    kill -INT "$RECORDER"
    finish_recorder
    in_region arena tid
    assert_equal "$(csv_count rows.csv tid samples=16)" 2000
}

@test "past the hard limit on descriptors, the error suggests --cgroup" {
    start_waiting "$WORKLOADS/family" threads 200
    run -1 prlimit --nofile=256:256 pagesnoop record -p "$TARGET"
    assert_contains "$output" "limit of 256 open files"
    assert_contains "$output" "--cgroup"
    [[ ! -e pagesnoop.data ]]
}

# bats test_tags=guest
@test "a process whose main thread has exited is still sampled and placed" {
    require_x86
    start_waiting "$WORKLOADS/family" orphan
    wait_until has_exited "$TARGET"
    start_recorder -p "$TARGET"
    echo >gate
    finish_recorder
    in_region arena comm,mapping,page-size
    assert_all 20 comm=survivor 'mapping=[anon]' page_size=4096
}

@test "an exec from a thread is followed" {
    start_waiting "$WORKLOADS/family" exec-from-thread
    record_released -s faults -p "$TARGET"
    in_region arena tid,mapping
    assert_all 160 "tid=$TARGET" 'mapping=[anon]'
}

@test "a fork storm loses nothing" {
    pagesnoop record -q -s faults -- "$WORKLOADS/family" storm 2000 >regions
    assert_equal "$(summary lost)" 0
    in_region arena mapping
    assert_equal "$(csv_count rows.csv pid samples=16 'mapping=[anon]')" 2000
}

@test "a reused pid is a new process" {
    require_root
    unshare --pid --fork --mount-proc \
        pagesnoop record -q -s faults -- "$WORKLOADS/family" pid-reuse >regions
    in_region arena pid,comm,mapping
    assert_equal "$(samples pid=500 comm=first mapping=/memfd:first)" 16
    assert_equal "$(samples pid=500 comm=second mapping=/memfd:second)" 16
}

@test "a target in other pid, mount and user namespaces" {
    require_x86
    require_thp
    unshare --user --map-root-user true || skip "needs user namespaces"
    pagesnoop record -q -- unshare --user --map-root-user --pid --fork --mount-proc \
        "$WORKLOADS/remapping" page-sizes >regions
    in_region thp comm,page-size,page-kind
    assert_all 50 comm=remapping
    assert_size_never_wrong 50 2097152 thp
}

@test "-p finds the code of a target that runs in other namespaces, from a mount of its own" {
    require_x86
    unshare --user --map-root-user true || skip "needs user namespaces"
    mkdir inside
    start_waiting unshare --user --map-root-user --pid --fork --mount-proc --kill-child sh -c \
        'mount -t tmpfs none inside && cp "$0" inside/ && exec inside/remapping workers anon' \
        "$WORKLOADS/remapping"
    record_released -s timer -p "$TARGET"
    pagesnoop report --by object,page-size,page-kind --where backing=shmem --format csv >rows.csv
    assert_all 300 'object~inside/remapping$'
    assert_size_never_wrong 300 4096 base
}

@test "another namespace's /proc, or a shifted clock, is refused" {
    require_root
    run -1 unshare --pid --fork pagesnoop record -- true
    assert_contains "$output" "another PID namespace"
    unshare --time --fork true || skip "needs time namespaces"
    run -1 unshare --time --monotonic 1000 --fork pagesnoop record -- true
    assert_contains "$output" "time namespace"
    unshare --time --boottime 1000 --fork pagesnoop record -- true
}

@test "a stopped process stays stopped, and is sampled once it continues" {
    start_waiting "$WORKLOADS/family" threads 3
    suspend_process "$TARGET"
    pagesnoop record -q -p "$TARGET" --duration 100ms
    assert_equal "$(summary samples)" 0
    start_recorder -s faults -p "$TARGET"
    is_stopped "$TARGET"
    kill -CONT "$TARGET"
    echo >gate
    finish_recorder
    in_region arena pid
    assert_equal "$(samples)" 48
}

@test "a target that exits during the attach gives a whole recording or a clear error" {
    for delay in 0 0.001 0.002 0.004 0.006 0.008 0.012 0.02; do
        rm -f pagesnoop.data
        sleep $delay &
        run pagesnoop record -q -p $!
        if ((status == 0)); then
            assert_equal "$(summary complete)" true
        else
            assert_equal "$status" 1
            [[ $output == *"no such process"* || $output == *"already exited"* ]] || fail "$output"
            [[ ! -e pagesnoop.data ]]
        fi
    done
}

@test "-C narrows a command, and still sees mappings made on other CPUs" {
    taskset -c 0 true && taskset -c 1 true || skip "needs CPUs 0 and 1"
    pagesnoop record -q -s faults -C 1 -- "$WORKLOADS/family" two-cpus >regions
    in_region on-1 mapping
    assert_all 16 mapping=/memfd:two-cpus
    pagesnoop report --by cpu --format csv >rows.csv
    assert_all 16 cpu=1
}

@test "an ordinary user's command gets timer samples with their page sizes" {
    require_x86
    require_thp
    require_unprivileged_perf
    become_unprivileged "$WORKLOADS/remapping"
    "${AS_USER[@]}" ./pagesnoop record -q -s timer -- ./remapping page-sizes >regions
    in_region base page-size,page-kind
    assert_size_never_wrong 50 4096 base
    in_region thp page-size,page-kind
    assert_size_never_wrong 50 2097152 thp
}

@test "an ordinary user can attach to their own process" {
    require_x86
    require_unprivileged_perf
    become_unprivileged "$WORKLOADS/remapping"
    start_waiting "${AS_USER[@]}" ./remapping workers anon
    "${AS_USER[@]}" ./pagesnoop record -q -p "$TARGET" -- \
        sh -c 'echo >&5; tail -f --pid="$0" -s 0.1 /dev/null' "$TARGET" 5>gate
    pagesnoop report --by page-size,page-kind --where backing=shmem --format csv >rows.csv
    assert_size_never_wrong 300 4096 base
}

@test "a descendant that may not be sampled is left out with a warning" {
    require_unprivileged_perf
    become_unprivileged "$WORKLOADS/family"
    start_waiting "${AS_USER[@]}" ./family secretive-child
    "${AS_USER[@]}" ./pagesnoop record -q -s faults -p "$TARGET" -- \
        sh -c 'echo >&5; tail -f --pid="$0" -s 0.1 /dev/null' "$TARGET" 5>gate
    in_region arena pid
    assert_all 16 "pid=$TARGET"
    run -0 pagesnoop report
    assert_contains "$output" "descendants are left out"
}
