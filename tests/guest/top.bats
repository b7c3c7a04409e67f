#!/usr/bin/env bats
# `top` on a whole machine.

load ../helpers
load ../support/tmux

CGROUPS=/sys/fs/cgroup

teardown() {
    terminal_close
    common_teardown
    rmdir "$CGROUPS"/top-{parent/child,parent,sibling} 2>/dev/null || true
}

# subject CGROUP NAME HUGE_PERCENT
subject() {
    mkdir -p "$CGROUPS/$1"
    start "$WORKLOADS/page_mix" "$2" "$3" >"$2.ready"
    echo "$PID" >"$CGROUPS/$1/cgroup.procs"
}

three_cgroups() {
    require_x86
    # As any init does. Until the first such write, new cgroups have no perf_event state.
    echo +pids >"$CGROUPS/cgroup.subtree_control"
    subject top-parent small 0
    subject top-parent/child large 100
    subject top-sibling mixed 50
    wait_for_line ready small.ready
    wait_for_line ready large.ready
    wait_for_line ready mixed.ready
}

@test "pagesnoop top --cgroup ranks cgroups live and opens one" {
    three_cgroups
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
    three_cgroups
    pagesnoop top --cgroup -b --format csv -n 1 -d 2 >top.csv
    assert_equal "$(head -n 1 top.csv)" \
        time,cgroup,samples,percent,pages,huge_percent,tlb_misses,mean_latency
    assert_between "$(csv_cell top.csv huge_percent cgroup=/top-parent)" 0 5
    assert_between "$(csv_cell top.csv huge_percent cgroup=/top-parent/child)" 95 100
    assert_between "$(csv_cell top.csv huge_percent cgroup=/top-sibling)" 30 70
    assert_near "$(csv_sum top.csv percent)" 100 0.1
}

@test "bare top watches the whole machine but itself, and says what an ordinary user lacks" {
    require_x86
    subject top-sibling mixed 50
    wait_for_line ready mixed.ready
    pagesnoop top -n 1 --format csv >top.csv
    assert_equal "$(csv_cell top.csv pid comm=mixed)" "$PID"
    assert_equal "$(csv_count top.csv pid comm~pagesnoop)" 0

    become_unprivileged
    run -1 "${AS_USER[@]}" ./pagesnoop top --cgroup -n 1
    assert_contains "$output" perf_event_paranoid
    assert_contains "$output" CAP_PERFMON
}
