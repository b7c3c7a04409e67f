#!/usr/bin/env bats
# A trial that lends hugetlb pages, which changes the machine.
# shellcheck disable=SC2016

load ../helpers

POOL=/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages
NODE_POOL=/sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_hugepages

pool_is() {
    (($(<"$POOL") == $1))
}

setup() {
    common_setup
    USUAL=$(<"$POOL")
    echo 2 >"$POOL"
}

teardown() {
    common_teardown
    echo "$USUAL" >"$POOL"
}

@test "--reserve grows the pool only for the variant that needs it, and SIGKILL gives just that back" {
    # It is taken for PostgreSQL, by its name and its shared memory.
    cp "$WORKLOADS/counted" postgres
    local on_node
    on_node=$(<"$NODE_POOL")
    start pagesnoop trial -q -F 200 --reserve --ready 'test -s count' \
        --load "cat $POOL >>pools; ! grep -qs huge_pages=on arguments || { touch waiting; exec sleep 100; }; sleep 0.3" \
        -- sh -c 'echo "$@" >arguments; trap "rm count" TERM; ./postgres -m 16 -k shared -s 0.05 count; :' sh
    wait_until test -e waiting
    assert_equal "$(head -n 2 pools | xargs)" "2 2"
    assert_between "$(tail -n 1 pools)" 8 12
    # What others add meanwhile stays, on its node.
    echo $(($(<"$NODE_POOL") + 20)) >"$NODE_POOL"
    stop "$PID"
    wait_until pool_is 22
    assert_equal "$(<"$NODE_POOL")" $((on_node + 20))
}
