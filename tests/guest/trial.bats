#!/usr/bin/env bats
# A trial that lends hugetlb pages, which changes the machine.
# shellcheck disable=SC2016

load ../helpers

POOL=/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages

pool_is() {
    (($(<"$POOL") == $1))
}

@test "--reserve grows the pool only for the variant that needs it, and SIGKILL gives it back" {
    local before
    before=$(<"$POOL")
    # It is taken for PostgreSQL, by its name and its shared memory.
    cp "$WORKLOADS/counted" postgres
    start pagesnoop trial -q -F 200 --reserve --ready 'test -s count' \
        --load "cat $POOL >>pools; ! grep -qs huge_pages=on arguments || { touch waiting; exec sleep 100; }; sleep 0.3" \
        -- sh -c 'echo "$@" >arguments; trap "rm count" TERM; ./postgres -m $0 -k shared -s 0.05 count; :' \
        $((2 * before + 16))
    wait_until test -e waiting
    assert_equal "$(head -n 2 pools | xargs)" "$before $before"
    assert_between "$(tail -n 1 pools)" $((before + 1)) $((2 * before + 10))
    stop "$PID"
    wait_until pool_is "$before"
}
