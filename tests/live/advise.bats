#!/usr/bin/env bats

load ../helpers
load ../advice

setup() {
    common_setup
    require_x86
    require_thp
}

# To say that there is nothing to gain takes a recording in which a stall of the machine is a trifle.
advise_at_length() {
    SAMPLES=12000 advise_on "$PID"
}

verdict() {
    pagesnoop advise -q -i run.data --format json | jq -r .summary.verdict
}

# bats test_tags=accuracy
@test "advise finds 64 scattered hot blocks in 2 GiB, and not the decoy with more samples" {
    start_ready "$WORKLOADS/hot_blocks"
    record_for 5 "$PID" -o run.data
    pagesnoop advise -i run.data --budget 128M --format csv >advice.csv
    local hot decoy
    hot=$(awk '$1 == "hot" { print $2 }' printed)
    decoy=$(awk '$1 == "decoy" { print $2 }' printed)

    pagesnoop report -i run.data --by block --limit 1 --format csv >top.csv
    assert_equal "$(csv_cell top.csv block)" "$decoy"
    assert_between "$(covered advice.csv "$hot" action=promote)" 60 64
    assert_equal "$(covered advice.csv "$decoy")" 0
    assert_between "$(csv_sum advice.csv bytes action=promote)" 1 $((128 * MIB))
    assert_equal "$(csv_sum advice.csv extra_bytes)" 0
    assert_equal "$(head -n 1 advice.csv)" \
        action,pid,mapping,start,end,percent,extra_bytes,reason,fix,bytes

    # Neither a generous budget nor none lets the decoy in.
    pagesnoop advise -i run.data --budget 4G --format csv >advice.csv
    assert_equal "$(covered advice.csv "$decoy")" 0
    pagesnoop advise run.data --format json >advice.json
    assert_between "$(jq .summary.range_bytes advice.json)" $((120 * MIB)) $((1024 * MIB))
    assert_between "$(jq '.summary.curve["134217728"]' advice.json)" 60 95
    assert_between "$(jq .summary.ceiling_percent advice.json)" 50 97

    run -0 pagesnoop advise -v -i run.data --budget 128M
    assert_contains "$output" "these 128M, 6% of resident memory, take"
    run -0 pagesnoop advise -i run.data --budget 128M
    assert_contains "${lines[-1]}" "pagesnoop trial -p $PID --budget 128M"
}

@test "a command that has exited left its reasons and its price behind" {
    pagesnoop record -q -F 4000 -o run.data -- "$WORKLOADS/obstacle" 128 nohuge sparse seconds=1 \
        >printed
    pagesnoop advise -i run.data --format csv >advice.csv
    assert_equal "$(csv_cell advice.csv reason | sort -u)" nohugepage
    assert_equal "$(csv_sum advice.csv bytes)" $((128 * MIB))
    assert_equal "$(csv_sum advice.csv extra_bytes)" $((64 * MIB))
    assert_contains "$(pagesnoop advise -i run.data | tail -n 1)" "pagesnoop trial -- COMMAND"
}

@test "advise samples a command itself, and keeps its output off the result" {
    pagesnoop advise -F 4000 --format json -- "$WORKLOADS/obstacle" 128 advise late sparse seconds=1 \
        >advice.json 2>errors
    assert_equal "$(jq -r '.rows[0].reason' advice.json)" eligible
    assert_contains "$(jq -r '.rows[0].fix' advice.json)" "pagesnoop promote -p PID"
    grep -q '^ready' errors
}

@test "eligible memory comes with the kernel's fallback and split counters" {
    start_obstacle 128 advise late sparse
    record_samples "$PID" 2000
    run -0 pagesnoop advise -v -i run.data
    assert_contains "$(tr -s '\n ' ' ' <<<"$output")" "faults found no huge page and"
}

@test "a shared object gets one row, one price and one fix" {
    require_shmem_never
    start_obstacle 128 shared sparse workers=4
    advise_on "$PID"
    assert_equal "$(csv_count advice.csv action)" 1
    assert_equal "$(csv_cell advice.csv extra_bytes "start=$REGION" "end=$REGION_END" \
        reason=shmem-policy)" $((64 * MIB))
    assert_between "$(csv_cell advice.csv percent)" 95 100
    assert_equal "$(fix_literals advice.csv)" "echo within_size > $THP/shmem_enabled"
}

# bats test_tags=accuracy
@test "huge pages without samples are listed, and the sampled ones are not" {
    start_obstacle 128 advise use=32
    advise_at_length
    assert_equal "$(csv_count advice.csv action action=promote)" 0
    assert_equal "$(csv_cell advice.csv bytes action=demote reason=cold "start=$REGION")" \
        $((96 * MIB))
    assert_contains "$(csv_cell advice.csv fix action=demote)" "Only if memory is short"
    run -0 pagesnoop advise -v -i run.data
    assert_equal "$(grep -c 'Nothing to gain here.' <<<"$output")" 1
    assert_contains "$output" "does not prove them unused"
}

# bats test_tags=accuracy
@test "executable memory is never cold for want of data samples" {
    start_obstacle 128 advise executable use=32
    advise_at_length
    assert_between "$(smaps_bytes "$PID" AnonHugePages)" $((96 * MIB)) 1e9
    assert_equal "$(verdict) $(csv_count advice.csv action)" "nothing-to-gain 0"
}

# bats test_tags=accuracy
@test "memory that the TLB covers has nothing to gain" {
    start_obstacle 64 nohuge use=1
    advise_at_length
    assert_equal "$(csv_count advice.csv action)" 0
    assert_equal "$(verdict)" nothing-to-gain
}

@test "memory in pieces too small for a huge page is not mistaken for nothing to gain" {
    start_obstacle 64 advise late fenced
    advise_on "$PID"
    assert_between "$(csv_sum advice.csv bytes reason=unaligned)" $((56 * MIB)) $((64 * MIB))
    assert_contains "$(csv_cell advice.csv fix)" "2M boundaries"
}

@test "pieces too small for a huge page are offered mTHP" {
    grep -qs '\[never\]' "$THP/hugepages-64kB/enabled" || skip "needs a kernel with mTHP, turned off"
    start_obstacle 64 advise late fenced
    record_samples "$PID" 2000
    assert_contains "$(pagesnoop advise -v -i run.data)" "$THP/hugepages-64kB/enabled"
}

@test "an idle target gets no ranking" {
    start_obstacle 64 idle
    run -0 pagesnoop advise -p "$PID" --duration 200ms
    assert_contains "$output" "More samples are needed"
    run -0 --separate-stderr pagesnoop advise -p "$PID" --duration 100ms --format csv
    assert_equal "${#lines[@]}" 1
    # shellcheck disable=SC2154
    assert_contains "$stderr" "More samples are needed"
}

@test "a faults recording gets reasons but no ranking" {
    pagesnoop record -q -s faults -o run.data -- "$WORKLOADS/obstacle" 64 nohuge seconds=0.3 >printed
    pagesnoop advise -q -i run.data --format csv >advice.csv
    assert_equal "$(csv_cell advice.csv reason percent=)" nohugepage
    assert_equal "$(csv_count advice.csv action)" 1
    assert_equal "$(verdict)" first-touches
}

@test "perf.data holds no snapshots, so its reasons are unknown" {
    require_tool perf
    perf record -q -N -B --no-bpf-event -e minor-faults:u -c 1 -d --data-page-size -o perf.data -- \
        "$WORKLOADS/obstacle" 16 nohuge seconds=0.01 >printed
    pagesnoop advise -i perf.data --format csv >advice.csv 2>errors
    assert_equal "$(csv_cell advice.csv reason fix= extra_bytes=)" unknown
    grep -q "holds no snapshots" errors
}

@test "snapshots keep a recording small" {
    pagesnoop record -q -o run.data -- "$WORKLOADS/obstacle" 64 seconds=0.5 >printed
    assert_between "$(stat -c %s run.data)" 1 20000
}

@test "advise refuses options that contradict each other" {
    run -2 pagesnoop advise -i run.data -p 1
    run -2 pagesnoop advise --duration 1s
    assert_contains "$output" "need a target"
    run -2 pagesnoop advise --budget 128
    assert_contains "$output" "128M"
    run -1 pagesnoop advise -o result
    assert_contains "$output" "pagesnoop.data"
    [[ ! -e result ]]
}

# bats test_tags=accuracy
@test "--time leaves a warm-up out of the ranking and of the ceiling" {
    # shellcheck disable=SC2016
    pagesnoop record -q -F 4000 -o run.data -- sh -c '
        "$0/page_mix" cold 0 & "$0/await_cpu" 0.7 $!; kill $!; wait
        "$0/page_mix" warm 100 & "$0/await_cpu" 2.5 $!; kill $!' "$WORKLOADS" >/dev/null
    local turn
    pagesnoop dump -i run.data --where comm=warm --format csv >warm.csv
    turn=$(csv_cell warm.csv time | sed -n 1p)
    pagesnoop advise -i run.data --time="-$turn" --format json >early.json
    assert_equal "$(jq -r .summary.verdict early.json)" promote
    pagesnoop advise -i run.data --format json >whole.json
    assert_between "$(jq -s '.[0].summary.ceiling_percent - .[1].summary.ceiling_percent' early.json whole.json)" 10 100
    turn=$(jq -n "$turn + 1.1 | floor")
    run -0 pagesnoop advise -v -i run.data --time "$turn-"
    assert_contains "$output" 'Nothing to gain here'
    assert_contains "$output" "by time $turn-"
    run -2 pagesnoop advise -i run.data --time 10m-
    assert_contains "$output" 'starts after the samples end'
}

@test "a bare process id is pointed to -p, and a file's suffix to --format" {
    for command in advise record trial top; do
        run -2 pagesnoop "$command" 5508
        assert_contains "$output" '-p 5508'
    done
    run -127 pagesnoop record -q -- 5508
    run -0 pagesnoop maps -p $$ -o maps.JSON
    assert_contains "$output" 'add --format json'
    run -0 pagesnoop maps -p $$ -o maps.html
    assert_contains "$output" 'has no format html'
    run -0 pagesnoop maps -p $$ -o maps.csv --format text
    assert_equal "$output" ''
}
