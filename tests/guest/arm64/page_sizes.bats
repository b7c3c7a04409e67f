#!/usr/bin/env bats
# arm64 with a 4K or a 16K base page, where some hugetlb sizes match no page-table level.

load ../../helpers
load common

setup_file() {
    in_guest || skip "needs a guest"
    fill_pools
}

# Sets KINDS for page_kinds, and ROWS to the "page_size,page_kind" that each must show.
setup() {
    common_setup
    if (($(getconf PAGESIZE) == 4096)); then
        KINDS=(base hugetlb-64 hugetlb-2048 thp hugetlb-32768)
        ROWS=("4096,base" "65536,hugetlb" "2097152,hugetlb" "2097152,thp" "33554432,hugetlb")
    else
        KINDS=(base hugetlb-2048 thp hugetlb-32768)
        ROWS=("16384,base" "2097152,hugetlb" "33554432,thp" "33554432,hugetlb")
    fi
}

sizes_in() {
    paste -d, <(csv_cell "$1" page_size "${@:2}") <(csv_cell "$1" page_kind "${@:2}") | sort -u
}

all_sizes() {
    printf '%s\n' "${ROWS[@]}" | sort
}

@test "auto says that it samples first touches, and each page has its true size" {
    run -0 pagesnoop record -o kinds.data -- page_kinds sweep 0 "${KINDS[@]}"
    assert_contains "$output" "faults"
    assert_contains "$output" "first touch"
    local index range
    for index in "${!KINDS[@]}"; do
        range=$(sed -n "s/^${KINDS[index]} //p" <<<"$output")
        pagesnoop report -i kinds.data --range "$range" --format csv >report.csv
        assert_equal "$(sizes_in report.csv)" "${ROWS[index]}"
        assert_equal "$(csv_cell report.csv pages)" 4
    done
    report_for_host kinds.data --by block,page,page-size,page-kind,mapping
}

@test "an ordinary user gets the same sizes" {
    become_unprivileged "$WORKLOADS/page_kinds"
    "${AS_USER[@]}" ./pagesnoop record --source faults -- ./page_kinds sweep 0 "${KINDS[@]}"
    pagesnoop report --where 'page-size!=unknown' --format csv >report.csv
    assert_equal "$(sizes_in report.csv)" "$(all_sizes)"
}

@test "maps shows four pages of each size" {
    start page_kinds sweep 600 "${KINDS[@]}" >regions
    wait_for_line ready regions
    pagesnoop maps -p "$PID" --format csv >maps.csv
    local index start
    for index in "${!KINDS[@]}"; do
        start=$(sed -n "s/^${KINDS[index]} \(.*\)-.*/\1/p" regions)
        assert_equal "$(sizes_in maps.csv "start=$start")" "${ROWS[index]}"
        assert_equal "$(csv_cell maps.csv resident "start=$start")" $((4 * ${ROWS[index]%,*}))
    done
}

@test "top shows each size" {
    pagesnoop top -b --by-page-size --where 'page-size!=unknown' --format csv -- \
        page_kinds refault 0.01 "${KINDS[@]}" >top.csv
    assert_equal "$(sizes_in top.csv)" "$(all_sizes)"
}


