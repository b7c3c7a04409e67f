#!/usr/bin/env bats
# The timer source on arm64. The guest's clock counts instructions, so a sample is as likely at one
# as at any other: these tests show which memory samples name, and nothing about stalls.

load ../../helpers
load ../../timer
load common

setup_file() {
    in_guest || skip "needs a guest"
    fill_pools
    PAGE=$(getconf PAGESIZE)
    export PAGE BLOCK=$((PAGE * PAGE / 8))
}

rows_by() {
    pagesnoop report --format csv --by "$@" >rows.csv 2>warnings || fail "$(<warnings)"
}

@test "doctor shows an unclear calibration, and auto passes over the timer" {
    pagesnoop doctor --format json >doctor.json
    jq -e '.summary.source == "faults"' doctor.json
    jq -e '.rows[] | select(.check == "source/timer") | .status == "usable"' doctor.json
    jq -e '.rows[] | select(.check == "calibration") | .status == "limited"' doctor.json
    run -0 pagesnoop record -- true
    assert_contains "$output" "using the faults source"
    assert_contains "$output" "unclear where samples land"
    pagesnoop record -q -s timer -- tagged_vectors
    assert_contains "$(report_json | jq .summary.calibration)" "in a pointer chase"
    run -0 pagesnoop report
    assert_contains "$output" "shares of time may be wrong"
}

@test "each pattern's samples lie in its own region, with its page size" {
    local kinds=("4k,$PAGE,base" "thp,$BLOCK,thp" "2m,2097152,hugetlb" "32m,33554432,hugetlb")
    ((PAGE != 4096)) || kinds+=("64k,65536,hugetlb")
    local functions=(chase_pointers chase_indices read_randomly store_in_runs update_randomly
        stream search 'mem*')
    local index arguments=() pages size kind start
    for index in "${!PATTERNS[@]}"; do
        pages=${kinds[index % ${#kinds[@]}]}
        arguments+=("${PATTERNS[index]}:${pages%%,*}:300")
    done
    record_regions "$WORKLOADS/patterns" "${arguments[@]}"
    assert_between "$(addressed_share)" 97 100
    rows_by function,mapping,page-size,page-kind --where 'mapping!=[stack]'
    cat rows.csv
    for index in "${!PATTERNS[@]}"; do
        IFS=, read -r pages size kind <<<"${kinds[index % ${#kinds[@]}]}"
        start=$(csv_cell truth.csv start "name=${arguments[index]}")
        assert_between "$(csv_sum rows.csv samples "start=$start")" 50 100000
        assert_equal "$(csv_cell rows.csv page_size "start=$start" | sort -u)" "$size"
        assert_equal "$(csv_cell rows.csv page_kind "start=$start" | sort -u)" "$kind"
        # The C library's copies have no names in the guest.
        [[ ${PATTERNS[index]} == memcpy ]] ||
            assert_equal "$(csv_cell rows.csv start "function=${functions[index]}" | sort -u)" "$start"
    done
    report_for_host pagesnoop.data --by function,ip,accuracy,op,block,page-size,mapping
}

@test "a load that overwrites its base is probed, and the decoy that it points at has no sample" {
    record_regions "$WORKLOADS/decoys" unfollowed 1000
    assert_equal "$(sampled_share decoy)" 0
    rows_by accuracy,mapping --where function=unfollowed
    assert_between "$(csv_sum rows.csv samples accuracy=probed)" 100 100000
    assert_equal "$(csv_cell rows.csv start accuracy=probed)" "$(csv_cell truth.csv start name=busy)"
}

@test "without probes, an ordinary user sees which instruction lost its address" {
    become_unprivileged "$WORKLOADS/decoys"
    "${AS_USER[@]}" ./pagesnoop record -q -s timer --no-probes --duration 2 -- \
        timeout 3 ./decoys unfollowed 60000 </dev/null >/dev/null 2>&1 3>&-
    run -0 pagesnoop report --unaddressed
    [[ $output =~ clobbered\ +unfollowed\+0x[0-9a-f]+:\ ldr\ (x[0-9]+),\ \[(x[0-9]+)\] ]]
}

@test "tags are stripped, and SVE offsets count whole vectors" {
    pagesnoop record -q -s timer -F 3999 -- tagged_vectors >addresses
    rows_by address,op --where variable~memory*
    cat rows.csv addresses
    assert_equal "$(csv_count rows.csv samples)" 3
    local name address
    while read -r name address; do
        assert_between "$(csv_cell rows.csv samples "address=$address")" 50 100000
        assert_equal "$(csv_cell rows.csv op "address=$address")" \
            "$([[ $name == vector ]] && echo load || echo store)"
    done <addresses
}

# The workloads sign their return addresses.
@test "stacks cross signed frames, libraries, signal frames and threads" {
    pagesnoop record -q -g --origins -s timer -o stacks.data -- callers crossing 2
    rows_by stack -i stacks.data
    cat rows.csv
    assert_between "$(csv_sum rows.csv percent 'stack~^\[cut\]')" 0 1
    assert_between "$(csv_sum rows.csv percent 'stack~^_start;.*;main;crossing;.*qsort.*;compare;leaf$')" 1 60
    assert_between "$(csv_sum rows.csv percent 'stack~^_start;.*;main;crossing;(raise|gsignal);.*;handler;leaf$')" 1 60
    assert_between "$(csv_sum rows.csv percent 'stack~;in_thread;leaf$')" 20 80
    report_for_host stacks.data --by stack,origin,line
}

@test "--code finds the blocks of text that run, and their page size" {
    pagesnoop record -q -s timer -o code.data -- large_text 1 >blocks
    rows_by block,page-size -i code.data --code --where function=much_text
    # The last samples are looked up after the exit.
    assert_between "$(csv_sum rows.csv percent "page_size=$PAGE")" 90 100
    assert_equal "$(csv_cell rows.csv page_size | sort -u | grep .)" "$PAGE"
    assert_equal "$(csv_cell rows.csv block | sort -u)" \
        "$(while read -r start; do printf '%#x\n' $((start & -BLOCK)); done <blocks | sort -u)"
    report_for_host code.data --code --by block,page-size,function
}

@test "advise counts in blocks of the PMD size, and a trial switches them" {
    start counted -a 4 -m 128 count >printed
    wait_for_line ready printed
    pagesnoop advise -q -s timer -p "$PID" --duration 2 --format json >advice.json
    cat advice.json
    pagesnoop trial -q -s timer -p "$PID" --budget 128M --duration 12 --format json \
        --progress "cat count" >trial.json
    cat trial.json
    jq -e '.rows[0].rounds >= 5 and .rows[0].huge_percent > 50' trial.json
    jq -e '.summary.unrestored_bytes == 0' trial.json
    kill -TERM "$PID"
    finish "$PID"
    assert_equal "$(tail -n 1 printed)" intact
}
