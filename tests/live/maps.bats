#!/usr/bin/env bats

load ../helpers
load ../advice

# bats test_tags=guest,user
@test "maps equals smaps, size by size" {
    require_thp
    start_obstacle 16 advise malloc idle
    local plain=$PID
    start_obstacle 16 advise idle
    pagesnoop maps -p "$plain,$PID" --format csv >maps.csv

    assert_equal "$(head -n 1 maps.csv)" \
        pid,mapping,start,end,backing,processes,page_size,page_kind,resident,reason,zero_bytes
    assert_equal "$(csv_sum maps.csv resident "pid=$plain")" "$(smaps_bytes "$plain" Rss)"
    assert_equal "$(csv_sum maps.csv resident "pid=$PID")" "$(smaps_bytes "$PID" Rss)"
    assert_equal "$(csv_sum maps.csv resident "pid=$PID" page_kind=thp page_size=2097152)" \
        "$(smaps_bytes "$PID" AnonHugePages FilePmdMapped)"
    assert_equal "$(csv_cell maps.csv resident "start=$REGION" page_kind=thp reason=)" $((16 * MIB))
}

# bats test_tags=guest
@test "maps includes hugetlb memory, and counts it once where it is shared" {
    require_hugetlb 2M 4
    start_obstacle 8 hugetlb shared workers=2 idle
    pagesnoop maps -p "$PID" --format csv >maps.csv
    assert_equal "$(csv_cell maps.csv resident page_kind=hugetlb page_size=2097152 processes=3 \
        backing=shmem)" $((8 * MIB))

    pagesnoop maps -p "$PID" --no-children --format csv >maps.csv
    assert_equal "$(csv_sum maps.csv resident)" \
        "$(smaps_bytes "$PID" Rss Shared_Hugetlb Private_Hugetlb)"
}

# bats test_tags=guest
@test "a shared object is one row, however many processes map parts of it" {
    start_obstacle 16 shared nohuge sparse workers=3 idle
    pagesnoop maps -p "$PID" --format csv >maps.csv
    assert_equal "$(csv_cell maps.csv resident backing=shmem 'mapping=[shared anon]' "pid=$PID" \
        processes=4)" $((8 * MIB))

    pagesnoop maps -p "$PID" --per-process --format csv >maps.csv
    assert_equal "$(csv_sum maps.csv resident 'mapping=[shared anon]')" $((4 * 8 * MIB))
    run -0 pagesnoop maps -p "$PID"
    assert_contains "$output" "and 3 more processes"
    assert_contains "$output" "upper bound"
}

@test "two mappings of one memfd count once" {
    start_obstacle 16 memfd alias idle
    pagesnoop maps -p "$PID" --format csv >maps.csv
    assert_equal "$(csv_sum maps.csv resident 'mapping~memfd' processes=1)" $((16 * MIB))
}

@test "reason: not-advised, with the setting behind it and the next step" {
    require_madvise_mode
    start_obstacle 8 idle
    assert_equal "$(region_reason)" not-advised
    COLUMNS=200 run -0 pagesnoop maps -p "$PID"
    assert_contains "$output" 'transparent_hugepage/enabled is "madvise"'
    assert_contains "$output" "pagesnoop advise -p $PID"
}

@test "reason: nohugepage" {
    require_thp
    start_obstacle 8 nohuge idle
    assert_equal "$(region_reason)" nohugepage
}

@test "reason: process-disabled, also where it is inherited" {
    require_thp
    start_obstacle 8 advise disable workers=1 idle
    assert_equal "$(region_reason)" process-disabled
    PID=$(pgrep -P "$PID")
    assert_equal "$(region_reason)" process-disabled
}

@test "reason: shmem-policy" {
    require_shmem_never
    start_obstacle 8 memfd advise idle
    assert_equal "$(region_reason)" shmem-policy
}

@test "reason: file-backed" {
    require_thp
    [[ $(stat -f -c %T .) != tmpfs ]] || skip "needs a folder on disk"
    start_obstacle 8 file=mapped idle
    assert_equal "$(region_reason)" file-backed
}

@test "reason: unaligned, for a mapping that holds no block and for a shifted offset" {
    require_thp
    require_shmem_never
    start_obstacle 8 advise late fenced idle
    assert_equal "$(region_reason)" unaligned
    start_obstacle 8 memfd shifted idle
    assert_equal "$(region_reason)" shmem-policy+unaligned
}

@test "reason: unaligned alone, for the ends of a mapping that is otherwise huge" {
    require_thp
    start_obstacle 8 advise shifted idle
    assert_equal "$(region_reason)" unaligned
    assert_equal "$(csv_cell maps.csv resident "start=$REGION" page_kind=thp)" $((6 * MIB))
}

@test "reason: eligible, where nothing is in the way any more" {
    require_thp
    start_obstacle 64 advise late sparse idle
    assert_equal "$(region_reason)" eligible
}

@test "reason: device" {
    start_obstacle 2 idle
    pagesnoop maps -p "$PID" --format csv >maps.csv
    assert_equal "$(csv_cell maps.csv reason 'mapping=[vdso]')" device
}

@test "every obstacle is listed" {
    require_madvise_mode
    start_obstacle 8 disable fenced idle
    assert_equal "$(region_reason)" not-advised+process-disabled+unaligned
}

@test "an ordinary user sees their own process, and is told why not another's" {
    require_root
    start_obstacle 8 idle
    local roots=$PID
    become_unprivileged "$WORKLOADS/obstacle"
    start_ready "${AS_USER[@]}" ./obstacle 8 nohuge idle
    "${AS_USER[@]}" ./pagesnoop maps -p "$PID" --format json >maps.json
    assert_equal "$(jq .summary.resident maps.json)" "$(smaps_bytes "$PID" Rss)"

    run -1 "${AS_USER[@]}" ./pagesnoop maps -p "$roots" -o result
    assert_contains "$output" "CAP_SYS_PTRACE"
    [[ ! -e result ]]
}

@test "maps names what is wrong with its target" {
    run -2 pagesnoop maps
    assert_contains "$output" "needs a process or a cgroup"
    run -2 pagesnoop maps -p 1 --cgroup /
    run -2 pagesnoop maps 1234
    assert_contains "$output" "-p PID"
    start_obstacle 2 idle
    stop "$PID"
    run -1 pagesnoop maps -p "$PID"
    assert_contains "$output" "$PID"
}
