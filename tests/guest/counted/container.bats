#!/usr/bin/env bats
# The static build under the conditions of the guide's `docker run` and `kubectl debug`: in the
# target's PID namespace, in a root that holds only itself, /proc and /sys, with few capabilities.

load ../../helpers
load ../../advice

setup() {
    common_setup
    in_guest || skip "needs a guest"
    mkdir -p root/{proc,sys}
    cp /pagesnoop/static root/pagesnoop
}

start_service() {
    start_ready unshare --pid --fork --kill-child --mount-proc \
        setpriv --pdeathsig keep --reuid=1000 --regid=1000 --clear-groups "$@"
    TARGET=$(pgrep -P "$PID")
}

# contained CAPABILITIES ARGUMENT...: CAP_SYS_CHROOT is the test's own need.
contained() {
    # shellcheck disable=SC2016
    nsenter --target "$TARGET" --pid unshare --mount sh -c '
        mount -t proc proc root/proc && mount -t sysfs -o ro sysfs root/sys &&
        exec setpriv --bounding-set="-all,+sys_chroot,$0" chroot root /pagesnoop "$@"' "$@"
}

# The capabilities that the guide's command for this job adds.
from_guide() {
    grep -- "--cap-add.* pagesnoop $1 " "$BATS_TEST_DIRNAME/../../../docs/guide.md" |
        grep -Po -- '--cap-add \K[A-Z_]+' | sed 's/.*/+\L&/' | paste -sd,
}

@test "in a container, one file of at most 8M records another user's process, and names its code and data" {
    assert_between "$(stat -c %s root/pagesnoop)" 1 $((8 * MIB))
    start_service page_kinds refault 600 base
    contained "$(from_guide advise)" record -q -p 1 --source faults --duration 0.1
    contained "$(from_guide advise)" report --by function,line,type,page-size --format csv | tee report.csv
    [[ $(sed -n 2p report.csv) == refault,page_kinds.c:[0-9]*,char,4096,* ]]
}

@test "in a container, the guide's capabilities are enough to sample with the timer and promote" {
    start_service delicate -s -m 32
    contained "$(from_guide promote)" promote -p 1 -F 1000 --duration 1
    assert_between "$(smaps_bytes "$TARGET" AnonHugePages)" $((16 * MIB)) $((32 * MIB))
}
