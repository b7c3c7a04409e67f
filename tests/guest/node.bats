#!/usr/bin/env bats
# The keys node and locality, on the guest's two NUMA nodes.

load ../helpers
load ../names

# A recorder that lags, as it may under emulation, leaves the node unknown.
both_are_placed() {
    report_by variable,node,locality --where variable=on_node_0,on_node_1 --where 'node!=unknown' \
        2>/dev/null && grep -q on_node_0 rows.csv && grep -q on_node_1 rows.csv
}

@test "node is where the page is, not where the thread runs" {
    [[ -d /sys/devices/system/node/node1 ]] || skip "needs two NUMA nodes"
    start pagesnoop record -q --source faults -- taskset -c 0 "$WORKLOADS/two_nodes" release
    wait_until both_are_placed
    touch release
    finish "$PID"
    both_are_placed
    assert_equal "$(csv_cell rows.csv node variable=on_node_0)" 0
    assert_equal "$(csv_cell rows.csv node variable=on_node_1)" 1
    assert_equal "$(csv_cell rows.csv locality variable=on_node_0)" local
    assert_equal "$(csv_cell rows.csv locality variable=on_node_1)" remote
}
