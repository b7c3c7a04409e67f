#!/usr/bin/env bats
# The timer source's options, and awkward or real programs.

load ../helpers
load ../timer

setup() {
    require_x86
    common_setup
}

@test "an option that the timer cannot honour is refused by name" {
    local option
    for option in --kernel --op=load --min-latency=30 --tlb-misses --period=9999 --freq=100001; do
        run -2 pagesnoop record -s timer "$option" -- true
        assert_contains "$output" "the timer source cannot honour ${option%=*}"
        [[ ! -e pagesnoop.data ]]
    done
}

@test "the timer's period is in nanoseconds, and a 999th of a second by default" {
    pagesnoop record -q -s timer -c 250000 -- "$WORKLOADS/x86_filler" 200
    pagesnoop dump --format csv >dump.csv
    assert_equal "$(csv_cell dump.csv period | sort -u)" 250000
    pagesnoop record -q -s timer -- "$WORKLOADS/x86_filler" 200
    pagesnoop dump --format csv >dump.csv
    assert_equal "$(csv_cell dump.csv period | sed -n 1p)" 1001001
    # A busy neighbour may bring on bursts later, whose samples are weighted.
    [[ $(report_json | jq ".summary.duty < 100") == true ]] ||
        assert_equal "$(csv_cell dump.csv period | sort -u)" 1001001
}

# bats test_tags=guest
@test "a repeated store is sampled in place" {
    local range ip milliseconds=400
    # An emulator on a busy host misses most of its timer's ticks.
    ! in_guest || milliseconds=2500
    pagesnoop record -q -s timer -- "$WORKLOADS/x86_filler" $milliseconds >region
    read -r range ip <region
    pagesnoop dump --range "$range" --format csv >dump.csv
    assert_between "$(csv_count dump.csv ip "ip=$ip" op=store accuracy=decoded)" 50 100000
    assert_equal "$(csv_cell dump.csv ip | sort -u)" "$ip"
}

@test "a 32-bit program gets its addresses" {
    require_tool gcc nm
    gcc -m32 -O2 -static -nostdlib -fno-pie -fno-stack-protector -o program32 \
        "$FIXTURES/timer/program32.c"
    run pagesnoop record -q -s timer -- ./program32
    ((status != 126)) || skip "needs a kernel that runs 32-bit programs"
    assert_equal "$status" 0
    local start size range
    read -r start size _ < <(nm -S program32 | grep ' table$')
    printf -v range '0x%x-0x%x' $((16#$start)) $((16#$start + 16#$size))
    assert_between "$(range_share "$range")" 80 100
}

# bats test_tags=accuracy
@test "code that is rewritten is decoded afresh, or not at all" {
    record_regions "$WORKLOADS/x86_rewriter" 1000
    assert_between "$(sampled_share unread)" 0 3
    # Samples around each change are given up.
    assert_between "$(sampled_share before)" 24 36
    assert_between "$(sampled_share after)" 12 36
    assert_between "$(jq '.summary | 100 * .unaddressed.undecodable / .samples' mappings.json)" 20 65
}

# check_containers LANGUAGE PERCENT CONTAINER...
check_containers() {
    local container
    containers_command "$1"
    for container in "${@:3}"; do
        echo "$container"
        record_when_ready 0.7 "${COMMAND[@]}" "$container"
        assert_between "$(addressed_share)" "$2" 100
    done
}

# bats test_tags=accuracy
@test "accesses to standard containers have addresses: C++" {
    require_tool g++
    check_containers c++-O2 95 hash tree
}

# bats test_tags=accuracy
@test "accesses to standard containers have addresses: unoptimised C++" {
    require_tool g++
    check_containers c++-O0 90 hash tree
}

# bats test_tags=accuracy
@test "accesses to standard containers have addresses: Rust" {
    require_tool rustc
    check_containers rust 95 hash tree
}

# bats test_tags=accuracy
@test "accesses to standard containers have addresses: Go" {
    require_tool go
    check_containers go 95 hash array
}

# bats test_tags=accuracy
@test "accesses to standard containers have addresses: Java" {
    require_tool java javac
    check_containers java-ZGC 95 hash buffer
}

# bats test_tags=accuracy
@test "accesses to standard containers have addresses: Node" {
    require_tool node
    check_containers node 95 hash tree
}

# bats test_tags=accuracy
@test "accesses to standard containers have addresses: Python" {
    require_tool python3
    check_containers python 95 hash array
}

check_java_table() {
    require_tool java javac
    record_java_map 0.7 "$1"
    # Each look-up misses on the table once, and on an entry, its key and its value.
    assert_between "$(range_share "$TABLE_RANGE")" 5 50

    # The instruction that reads the table is never seen anywhere else.
    local ip
    pagesnoop dump --range "$TABLE_RANGE" --format csv >table.csv
    pagesnoop dump --format csv >all.csv
    read -r _ ip < <(csv_cell table.csv ip | sort | uniq -c | sort -rn)
    assert_equal "$(csv_count all.csv ip "ip=$ip")" "$(csv_count table.csv ip "ip=$ip")"
}

# bats test_tags=accuracy
@test "loads from a HashMap's table never land on its entries: scaled pointers" {
    check_java_table scaled
}

# bats test_tags=accuracy
@test "loads from a HashMap's table never land on its entries: unscaled pointers" {
    check_java_table unscaled
}
