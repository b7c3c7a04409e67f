#!/usr/bin/env bats
# `top` on a whole machine.

load ../helpers
load ../support/tmux

CGROUPS=/sys/fs/cgroup

# subject CGROUP NAME HUGE_PERCENT. At the lowest priority it leaves the CPUs to the test itself.
subject() {
    mkdir "$CGROUPS/$1"
    start nice -n 19 "$WORKLOADS/page_mix" "$2" "$3" >>"$BATS_FILE_TMPDIR/ready"
    echo "$PID" >"$CGROUPS/$1/cgroup.procs"
}

all_are_ready() {
    (($(wc -l <"$BATS_FILE_TMPDIR/ready") == 3))
}

setup_file() {
    require_x86
    # As any init does. Until the first such write, new cgroups have no perf_event state.
    echo +pids >"$CGROUPS/cgroup.subtree_control"
    subject top-parent small 0
    subject top-parent/child large 100
    subject top-sibling mixed 50
    wait_until all_are_ready
}

teardown_file() {
    common_teardown
    [[ ! -d $CGROUPS/top-parent ]] || rmdir "$CGROUPS"/top-{parent/child,parent,sibling}
}

teardown() {
    terminal_close
    common_teardown
}

@test "pagesnoop top --cgroup ranks cgroups live and opens one" {
    terminal_open 80 24
    type_line 'pagesnoop top --cgroup'
    wait_for_screen '^all by cgroup' '/top-parent .*■.* [0-4]\.[0-9]%$' \
        '/top-parent/child .*■.* (9[5-9]\.[0-9]|100\.0)%$' '/top-sibling .*■.* [3-6][0-9]\.[0-9]%$'
    press p / c h i l d Enter Enter
    wait_for_screen '^all › /top-parent/child by pid' '^▸ .* large '
    press q
    wait_for_screen '^prompt\$ ?$'
}

@test "pagesnoop top --cgroup -b --format csv has a row for each cgroup" {
    pagesnoop top --cgroup -b --format csv -n 1 -d 2 >top.csv
    assert_equal "$(head -n 1 top.csv)" \
        time,cgroup,samples,percent,pages,huge_percent,tlb_misses,mean_latency,tlb_miss_percent
    assert_between "$(csv_cell top.csv huge_percent cgroup=/top-parent)" 0 5
    assert_between "$(csv_cell top.csv huge_percent cgroup=/top-parent/child)" 95 100
    assert_between "$(csv_cell top.csv huge_percent cgroup=/top-sibling)" 30 70
    assert_near "$(csv_sum top.csv percent)" 100 0.1
}

@test "bare top watches the whole machine but itself, and says what an ordinary user lacks" {
    pagesnoop top -n 1 --format csv >top.csv
    assert_equal "$(csv_cell top.csv pid comm=mixed)" "$(<"$CGROUPS/top-sibling/cgroup.procs")"
    assert_equal "$(csv_count top.csv pid comm~pagesnoop)" 0

    become_unprivileged
    run -1 "${AS_USER[@]}" ./pagesnoop top --cgroup -n 1
    assert_contains "$output" perf_event_paranoid
    assert_contains "$output" CAP_PERFMON
}
