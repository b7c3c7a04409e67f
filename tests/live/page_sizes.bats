#!/usr/bin/env bats
# Mappings and page sizes of programs that change them.
# shellcheck disable=SC2030,SC2031
# A fixed rate keeps a busy neighbour from bringing on bursts, which would miss the short steps.

load ../helpers
load ../capture

check_page_sizes() {
    local least=$1 pools=$2
    in_region base page-size,page-kind
    assert_size_never_wrong "$least" 4096 base
    in_region thp page-size,page-kind
    assert_size_never_wrong "$least" 2097152 thp
    [[ $pools == *2M* ]] || return 0
    in_region hugetlb-2M page-size,page-kind,mapping,backing
    assert_all "$least" page_size=2097152 page_kind=hugetlb 'mapping=[anon]' backing=anon
    in_region hugetlb-1G page-size,page-kind
    assert_all 1 page_size=1073741824 page_kind=hugetlb
}

# bats test_tags=guest,user
@test "timer samples tell base pages from THP" {
    require_x86
    require_thp
    pagesnoop record -q -F 999 -- "$WORKLOADS/remapping" page-sizes >regions
    check_page_sizes 20 ""
}

# bats test_tags=guest
@test "both sources tell 4K, THP and both hugetlb sizes apart" {
    require_x86
    require_thp
    require_hugetlb 2M 4
    require_hugetlb 1G
    pagesnoop record -q -s timer -F 999 -- "$WORKLOADS/remapping" page-sizes 2M,1G >regions
    check_page_sizes 20 2M,1G
    pagesnoop record -q -s faults -- "$WORKLOADS/remapping" page-sizes 2M,1G >regions
    check_page_sizes 4 2M,1G
}

@test "folio sizes are known to root, and unknown to others" {
    require_x86
    require_thp
    require_root
    for option in --freq=999 --source=faults; do
        pagesnoop record -q -s timer $option -- "$WORKLOADS/remapping" page-sizes >regions
        in_region thp folio-size
        assert_all 4 folio_size=2097152
        in_region base folio-size
        assert_all 50 folio_size=4096
    done
    require_unprivileged_perf
    become_unprivileged "$WORKLOADS/remapping"
    "${AS_USER[@]}" ./pagesnoop record -q -F 999 -- ./remapping page-sizes >regions
    in_region thp folio-size,page-size
    assert_all 50 folio_size=
}

check_moves() {
    local pid
    in_region anon mapping,backing
    assert_all 20 'mapping=[anon]' backing=anon
    pid=$(csv_cell rows.csv pid)
    in_region reused mapping
    assert_all 20 'mapping~/reused.bin$'
    in_region moved mapping
    assert_all 20 'mapping=[anon]'
    cut -d, -f1-4 rows.csv >moved.csv
    for label in grown split; do
        in_region $label mapping
        assert_all 20 'mapping=[anon]'
        assert_equal "$(cut -d, -f1-4 rows.csv)" "$(<moved.csv)"
    done
    assert_equal $(($(csv_cell rows.csv end) - $(csv_cell rows.csv start))) $((8 << 20))
    in_region heap mapping
    assert_all 20 'mapping=[heap]'
    for label in inherited after-exec; do
        in_region $label mapping
        assert_all 20 'mapping=[anon]'
        [[ $(csv_cell rows.csv pid) != "$pid" ]]
    done
}

@test "mappings follow munmap, reuse, mremap, mprotect, brk, fork and exec" {
    require_x86
    for option in --freq=999 --source=faults; do
        pagesnoop record -q -s timer $option -- "$WORKLOADS/remapping" moves >regions
        check_moves
    done
}

# bats test_tags=guest,user
@test "a block that is collapsed and then split shows each size in its time" {
    require_x86
    require_thp
    pagesnoop record -q -F 999 -- "$WORKLOADS/remapping" collapse >regions
    in_region before page-size,page-kind
    assert_size_never_wrong 20 4096 base
    in_region collapsed page-size,page-kind
    assert_size_never_wrong 20 2097152 thp
    in_region split page-size,page-kind
    assert_size_never_wrong 20 4096 base
}

@test "a recorder that was stopped does not give old samples the size that came later" {
    require_x86
    require_thp
    start_waiting "$WORKLOADS/remapping" collapse-afterwards
    start_recorder -s timer -F 999 -p "$TARGET"
    suspend_process "$RECORDER"
    echo >gate
    wait_for_line '^collapsed' regions
    sleep 2.1
    kill -INT "$RECORDER"
    kill -CONT "$RECORDER"
    finish_recorder
    in_region before mapping,page-size
    assert_all 50 'mapping=[anon]' page_size=
}

@test "an address that is remapped faster than the look-up never gets the wrong size" {
    require_x86
    require_thp
    pagesnoop record -q -F 4000 -- "$WORKLOADS/remapping" churn >regions
    in_region small page-size,page-kind
    assert_size_never_wrong 100 4096 base
    in_region huge page-size,page-kind
    assert_size_never_wrong 100 2097152 thp
}

# bats test_tags=accuracy
@test "a command that lives for one second has at most 2% of unknown page sizes" {
    require_x86
    pagesnoop record -q -F 999 -- "$WORKLOADS/remapping" for-seconds 1 >regions
    pagesnoop report --by-page-size --format csv >rows.csv
    assert_between "$(samples)" 500 1100
    assert_between "$(csv_sum rows.csv percent page_size=)" 0 2
}

@test "eight workers on one segment, attached through their parent, give one row" {
    require_x86
    for kind in anon sysv; do
        rm -f gate
        start_waiting "$WORKLOADS/remapping" workers $kind
        record_released -F 999 -p "$TARGET"
        pagesnoop report --by mapping --where backing=shmem --format csv >rows.csv
        assert_equal "$(csv_count rows.csv samples)" 1
        assert_all 300 'mapping~^(.shared anon.|/SYSV00000000)$'
        pagesnoop report --by block --where backing=shmem --format csv >rows.csv
        assert_equal "$(csv_count rows.csv samples)" 4
        pagesnoop report --by pid,mapping --where backing=shmem --format csv >rows.csv
        assert_equal "$(csv_count rows.csv samples)" 8
    done
}
