#!/usr/bin/env bats
# Every thread of a capture at work. `./dev test --races` runs this under ThreadSanitizer.

load ../helpers

setup() {
    common_setup
    start "$WORKLOADS/page_kinds" refault 60 thp >regions
    wait_for_line ready regions
}

@test "threads: a recording with snapshots, ended by its duration" {
    pagesnoop record -q -s faults -p "$PID" --duration 1s
    assert_between "$(pagesnoop report --format json | jq .summary.addressed)" 1 100000000
}

@test "threads: a recording of a command, ended by its exit" {
    pagesnoop record -q -- "$WORKLOADS/first_touches" 50000 10 >/dev/null
    assert_equal "$(pagesnoop report --format json | jq .summary.complete)" true
}

@test "threads: top hands intervals to the main thread" {
    pagesnoop top -b -s faults -p "$PID" -d 0.2 -n 4 --format json >top.json
    assert_equal "$(wc -l <top.json)" 4
    pagesnoop top -s faults -p "$PID" -d 0.2 -n 3 --format prometheus -o metrics
    assert_contains "$(<metrics)" 'pagesnoop_samples_total{cgroup='
}

@test "threads: maps shares out many processes, and counts each once" {
    # The children read until their parent, the only writer, is gone.
    mkfifo hold
    start bash -c 'exec 5<>hold 6<hold
        for _ in {1..150}; do { exec 5>&-; read -r <&6; } & done; echo ready; wait' >crowd
    wait_for_line ready crowd
    pagesnoop maps -p "$PID" --per-process --format json >maps.json
    assert_equal "$(jq -c '[.rows[] | select(.mapping == "[stack]") | .pid] |
        [length, (unique | length)]' maps.json)" "[151,151]"
}
