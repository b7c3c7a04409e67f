#!/usr/bin/env bats
# The reasons and fixes that need a system setting. Emulation spoils the timer's accuracy, so the
# fixes come from first touches.

load ../helpers
load ../advice

CGROUP=/sys/fs/cgroup/advice
POOL=/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages

setup() {
    common_setup
    in_guest || skip "needs a guest"
    POOL_PAGES=$(<$POOL)
}

teardown() {
    common_teardown
    in_guest || return 0
    echo madvise >"$THP/enabled"
    echo never >"$THP/shmem_enabled"
    [[ ! -d "$THP/hugepages-2048kB" ]] || echo inherit >"$THP/hugepages-2048kB/enabled"
    [[ ! -d "$THP/hugepages-2048kB" ]] || echo inherit >"$THP/hugepages-2048kB/shmem_enabled"
    echo "$POOL_PAGES" >$POOL
    [[ ! -d tmpfs ]] || wait_until umount tmpfs
    [[ ! -d $CGROUP ]] || wait_until rmdir $CGROUP
}

# advise_from_faults PROGRAM ARGUMENT...: sets REASON, and leaves the fix's literals in "literals".
advise_from_faults() {
    rm -f printed
    start pagesnoop advise -q -s faults --format json -o advice.json -- "$@" idle 2>printed
    wait_for_line '^ready' printed
    STARTED_PIDS+=("$(pgrep -P "$PID")")
    kill -INT "$PID"
    finish "$PID"
    jq -r '.rows[0] | .reason, (.fix | scan("`([^`]*)`")[0])' advice.json >answer
    {
        read -r REASON
        cat >literals
    } <answer
}

@test "thp-off, by the general setting and by that of the PMD size, and its fix" {
    echo never >"$THP/enabled"
    start_obstacle 8 advise idle
    assert_equal "$(region_reason)" thp-off

    local knob=$THP/hugepages-2048kB/enabled
    [[ -e $knob ]] || knob=$THP/enabled
    echo madvise >"$THP/enabled"
    echo never >"$knob"
    advise_from_faults obstacle 8 advise
    assert_equal "$REASON $(<literals)" "thp-off echo madvise > $knob"
    bash literals
    start_obstacle 8 advise idle
    assert_equal "$(smaps_bytes "$PID" AnonHugePages)" $((8 * MIB))
}

@test "shmem-policy by the setting, and its fix" {
    advise_from_faults obstacle 8 memfd anywhere
    # By chance the kernel may have picked an aligned address.
    assert_equal "${REASON%+unaligned}" shmem-policy
    assert_lacks "$(<advice.json)" "Have the program"
    bash literals
    start_obstacle 8 memfd anywhere idle
    assert_equal "$(smaps_bytes "$PID" ShmemPmdMapped)" $((8 * MIB))
}

@test "shmem-policy by the mount option, whatever the setting, and its fix" {
    echo always >"$THP/shmem_enabled"
    mkdir tmpfs
    mount -t tmpfs tmpfs tmpfs
    advise_from_faults obstacle 8 file=tmpfs/first
    assert_equal "$REASON $(<literals)" "shmem-policy mount -o remount,huge=within_size $PWD/tmpfs"
    bash literals
    start_obstacle 8 file=tmpfs/second idle
    assert_equal "$(smaps_bytes "$PID" ShmemPmdMapped)" $((8 * MIB))
}

@test "shared memory under the advise policy: not-advised, or unaligned by its offset" {
    echo advise >"$THP/shmem_enabled"
    start_obstacle 8 memfd idle
    assert_equal "$(region_reason)" not-advised
    start_obstacle 8 memfd advise shifted idle
    assert_equal "$(region_reason)" unaligned
}

@test "SysV memory goes by the general setting, whatever that of its size says" {
    [[ -d $THP/hugepages-2048kB ]] || skip "needs a kernel with mTHP"
    echo always >"$THP/hugepages-2048kB/shmem_enabled"
    advise_from_faults obstacle 8 sysv
    assert_equal "$REASON $(<literals)" "shmem-policy echo within_size > $THP/shmem_enabled"
    bash literals
    start_obstacle 8 sysv idle
    assert_equal "$(smaps_bytes "$PID" ShmemPmdMapped)" $((8 * MIB))
}

@test "hugetlb-pool, with the pages that are missing worked out" {
    echo 2 >$POOL
    cp "$WORKLOADS/obstacle" postgres
    advise_from_faults ./postgres 10 shared
    assert_equal "$REASON" shmem-policy+hugetlb-pool
    assert_equal "$(head -n 1 literals)" "sysctl -w vm.nr_hugepages=5"
    head -n 1 literals | bash
    start_obstacle 10 shared hugetlb idle
}

start_in_cgroup() {
    echo +memory >/sys/fs/cgroup/cgroup.subtree_control
    mkdir $CGROUP
    # shellcheck disable=SC2016
    start_ready bash -c 'echo $$ >"$0/cgroup.procs" && exec obstacle "$@"' $CGROUP "$@"
}

@test "maps covers a cgroup" {
    start_in_cgroup 8 shared workers=2 idle
    pagesnoop maps --cgroup advice --format csv >maps.csv
    assert_equal "$(csv_cell maps.csv resident 'mapping=[shared anon]' processes=3)" $((8 * MIB))
}

@test "Go's fix puts its heap on huge pages" {
    require_tool lookups
    advise_from_faults lookups 18
    kill -KILL "${STARTED_PIDS[-1]}"
    assert_equal "$REASON $(tail -n 1 literals)" "not-advised echo always > $THP/enabled"
    grep '^echo' literals | bash
    start_ready lookups 18
    echo 511 >"$THP/khugepaged/max_ptes_none"
    echo 1 >"$THP/use_zero_page"
    (($(smaps_bytes "$PID" AnonHugePages) > $(smaps_bytes "$PID" Anonymous) * 3 / 4))
}

@test "memory that KSM merged is named" {
    local ksm=/sys/kernel/mm/ksm
    grep -qs '^KSM:' /proc/self/smaps || skip "needs a kernel that shows merged pages"
    start_obstacle 16 advise mergeable idle
    echo 5000 >$ksm/pages_to_scan
    echo 1 >$ksm/run
    wait_until grep -qx 'KSM: *16384 kB' "/proc/$PID/smaps"
    echo 0 >$ksm/run
    assert_equal "$(region_reason)" merged
}
