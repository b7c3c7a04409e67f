#!/usr/bin/env bats
# The timer source against workloads that time themselves.
# bats file_tags=accuracy

load ../helpers
load ../timer

setup() {
    require_x86
    common_setup
}

# record_patterns COMPILER FLAGS...: all patterns in one run, for unequal times.
record_patterns() {
    require_tool "$1"
    build_workload patterns "$@"
    local pattern milliseconds=100 arguments=()
    for pattern in "${PATTERNS[@]}"; do
        arguments+=("$pattern:4k:$((milliseconds += 10))")
    done
    record_regions ./patterns "${arguments[@]}"
    assert_between "$(jq .summary.samples mappings.json)" 4000 1000000
    assert_equal "$(csv_count truth.csv name)" 8
}

check_patterns() {
    record_patterns "$@"
    local name
    for name in $(csv_cell truth.csv name); do
        echo "$name"
        assert_near "$(sampled_share "$name")" "$(true_share "$name")" 3
    done
}

check_no_excess() {
    record_patterns "$@"
    local name
    for name in $(csv_cell truth.csv name); do
        echo "$name"
        assert_between "$(sampled_share "$name")" 0 "$(jq -n "$(true_share "$name") + 3")"
    done
    for name in $(csv_cell truth.csv name 'name~^(updates|memcpy)'); do
        assert_near "$(sampled_share "$name")" "$(true_share "$name")" 3
    done
}

# check_page_sizes PAGES:MILLISECONDS:SIZE:KIND...
check_page_sizes() {
    local region pages milliseconds size kind arguments=()
    for region; do
        arguments+=("reads:${region%:*:*}")
    done
    record_regions "$WORKLOADS/patterns" "${arguments[@]}"
    pagesnoop report --by-page-size --format json >sizes.json
    assert_between "$(jq .summary.samples sizes.json)" 4000 1000000
    for region; do
        IFS=: read -r pages milliseconds size kind <<<"$region"
        echo "$pages"
        assert_near "$(share_of sizes.json ".page_size == $size and .page_kind == \"$kind\"")" \
            "$(true_share "reads:$pages:$milliseconds")" 3
    done
}

check_decoy() {
    require_tool gcc clang
    local compiler
    for compiler in gcc clang; do
        build_workload decoys "$compiler" -O2
        record_regions ./decoys "$1" 600
        assert_between "$(jq .summary.samples mappings.json)" 1000 1000000
        assert_between "$(sampled_share decoy)" 0 3
        assert_near "$(sampled_share control)" "$(true_share control)" 3
        assert_between "$(share_of mappings.json '.mapping == "[stack]"')" 0 3
    done
}

@test "time on 4K, THP, 2M and 1G pages is split as the workload measured it" {
    require_thp
    require_hugetlb 2M 32
    require_hugetlb 1G
    check_page_sizes 4k:500:4096:base thp:350:2097152:thp 2m:250:2097152:hugetlb \
        1g:100:1073741824:hugetlb
}

@test "time on 4K and THP pages is split as the workload measured it" {
    require_thp
    check_page_sizes 4k:300:4096:base thp:900:2097152:thp
}

@test "each pattern gets its share: gcc -O2" {
    check_patterns gcc -O2 -g
}

@test "each pattern gets its share: gcc -O2, stripped" {
    check_patterns gcc -O2 -s
}

@test "each pattern gets its share: gcc -O3" {
    check_patterns gcc -O3 -g
}

@test "each pattern gets its share: gcc -O3, stripped" {
    check_patterns gcc -O3 -s
}

@test "no pattern gets more than its share: gcc -O0" {
    check_no_excess gcc -O0
}

@test "each pattern gets its share: clang -O2" {
    check_patterns clang -O2 -g
}

@test "each pattern gets its share: clang -O2, stripped" {
    check_patterns clang -O2 -s
}

@test "each pattern gets its share: clang -O3" {
    check_patterns clang -O3 -g
}

@test "each pattern gets its share: clang -O3, stripped" {
    check_patterns clang -O3 -s
}

@test "no pattern gets more than its share: clang -O0" {
    check_no_excess clang -O0
}

@test "lone stores get most of their time, and no other memory gets any" {
    record_regions "$WORKLOADS/patterns" stores:4k:500
    assert_between "$(sampled_share stores:4k:500)" 50 100
    assert_near "$(share_of mappings.json '.mapping != null')" "$(sampled_share stores:4k:500)" 1
}

@test "arithmetic on registers has no address" {
    record_regions "$WORKLOADS/patterns" arithmetic:4k:400
    assert_between "$(jq '.summary | 100 * .unaddressed.no_access / .samples' mappings.json)" 95 100
}

@test "pointers that are loaded but never followed are not blamed" {
    check_decoy unfollowed
}

@test "the cheap half of a chain through two mappings is not blamed" {
    check_decoy alternating
}

@test "a cached load after a square root is not blamed" {
    check_decoy sqrt
}

@test "the stack is not blamed for calls through a cold table" {
    check_decoy calls
}
