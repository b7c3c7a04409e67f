#!/usr/bin/env bats
# Page sizes on kernels with and without PAGEMAP_SCAN, and folios that are larger than their pages.

load ../helpers

THP=/sys/kernel/mm/transparent_hugepage

setup() {
    in_guest || skip "needs a guest"
    common_setup
}

teardown() {
    ! in_guest || [[ ! -d $THP/hugepages-64kB ]] || echo never >$THP/hugepages-64kB/enabled
    common_teardown
}

range_of() {
    sed -n "s/^$1 //p" regions
}

# known_sizes RANGE KEY: each "page_size,KEY" in that range, where both are known. On a busy machine
# a look-up can come too late to be trusted, but it must never be wrong.
known_sizes() {
    pagesnoop report --by "page-size,$2" --range "$1" --where 'page-size!=unknown' \
        --where "$2!=unknown" --format csv | awk -F, 'NR > 1 { print $1 "," $2 }'
}

# record_sweep KIND...: timer samples from the time after the regions are complete.
record_sweep() {
    start "${AS_USER[@]}" "$WORKLOADS/page_kinds" sweep 600 "$@" >regions
    wait_for_line ready regions
    "${AS_USER[@]}" pagesnoop record --source timer -F 499 -p "$PID" -- \
        await_cpu "$((3 * $#))e-1" "$PID"
}

@test "an ordinary user's timer samples never have a wrong page size, and have no folio size" {
    become_unprivileged
    record_sweep base thp half-split hugetlb-2048
    assert_equal "$(known_sizes "$(range_of base)" page-kind)" 4096,base
    assert_equal "$(known_sizes "$(range_of thp)" page-kind)" 2097152,thp
    assert_equal "$(known_sizes "$(range_of hugetlb-2048)" page-kind)" 2097152,hugetlb
    assert_equal "$(known_sizes "$(range_of thp)" folio-size)" ""

    local range middle first second
    range=$(range_of half-split)
    printf -v middle %#x $((${range%-*} + (4 << 20)))
    first=$(known_sizes "${range%-*}-$middle" page-kind)
    second=$(known_sizes "$middle-${range#*-}" page-kind)
    # Without PAGEMAP_SCAN, nothing tells which blocks of a partly huge mapping are the huge ones.
    [[ $PAGESNOOP_GUEST == 6.1 && -z $first ]] || assert_equal "$first" 2097152,thp
    [[ $PAGESNOOP_GUEST == 6.1 && -z $second ]] || assert_equal "$second" 4096,base
}

@test "a THP that is split to PTEs has 4K pages in a 2M folio" {
    record_sweep base thp split
    assert_equal "$(known_sizes "$(range_of base)" folio-size)" 4096,4096
    assert_equal "$(known_sizes "$(range_of thp)" folio-size)" 2097152,2097152
    assert_equal "$(known_sizes "$(range_of split)" folio-size)" 4096,2097152
}

@test "maps shows mTHP by folio size" {
    [[ -d $THP/hugepages-64kB ]] || skip "needs a kernel with mTHP"
    echo always >$THP/hugepages-64kB/enabled
    start obstacle 16 idle >printed
    wait_for_line ^ready printed
    assert_between "$(pagesnoop maps -p "$PID" --format json | jq '.summary.folios["65536"]')" $((16 << 20)) $((20 << 20))
    assert_contains "$(pagesnoop maps -p "$PID")" "16M in 64K"
}

@test "64K mTHP has 4K pages in a 64K folio, for both sources" {
    [[ -d $THP/hugepages-64kB ]] || skip "needs a kernel with mTHP"
    echo madvise >$THP/hugepages-64kB/enabled
    record_sweep mthp-64
    assert_equal "$(known_sizes "$(range_of mthp-64)" folio-size)" 4096,65536

    pagesnoop record --source faults -- page_kinds refault 1 mthp-64 >regions
    assert_equal "$(known_sizes "$(range_of mthp-64)" folio-size)" 4096,65536
}
