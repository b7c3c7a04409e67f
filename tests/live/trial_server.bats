#!/usr/bin/env bats
# The trial of a server, on a made-up one. tests/runtimes/trial.bats has the real ones.
# shellcheck disable=SC2016

load ../helpers

setup() {
    common_setup
    # It detaches itself, and leaves its speed in a file for as long as it is up.
    cat >server <<'SH'
#!/bin/sh
setsid sh -c 'trap "rm up; exit" TERM; sleep 100 & echo $$ $! >>pids; echo "$0" >new; mv new up; wait' "${1-1,000}" &
echo starting
SH
    chmod +x server
}

SERVER=(--ready 'test -e up' -- ./server)
LOAD=(--load 'echo rate=5; echo "rate=$(cat up) latency=$((4000 / $(tr -d , <up)))"')
FIGURES=(--rate 'rate=([0-9.]+)' --latency 'latency=(\d+)')

none_is_left() {
    local pid
    for pid in $(<pids); do
        has_exited "$pid" || return
    done
}

# fails_with MESSAGE OPTION...
fails_with() {
    run -1 pagesnoop trial -q "${@:2}"
    assert_contains "$output" "$1"
    none_is_left
}

@test "a known gain is found in the fewest rounds, and no process is left" {
    pagesnoop trial -q "${LOAD[@]}" "${FIGURES[@]}" --variant double:2,000 --format csv "${SERVER[@]}" >trial.csv
    assert_equal "$(csv_cell trial.csv rounds variant=double verdict=faster measure=rate)" 4
    assert_near "$(csv_cell trial.csv speedup variant=double)" 2 0.001
    assert_near "$(csv_cell trial.csv latency_ratio variant=double)" 0.5 0.001
    assert_equal "$(csv_cell trial.csv fix variant=double)" "./server 2,000"
    none_is_left
}

# bats test_tags=accuracy
@test "a load that runs for a fixed time gets no verdict without --rate" {
    # That spares it the variant `promoted`. Every other load is a warm-up, and ends at once.
    become_unprivileged "$WORKLOADS/counted"
    "${AS_USER[@]}" ./pagesnoop trial -q --runs 3 --load 'rm warm && exec sleep 1; touch warm' \
        --variant same:SAME=1 --format json -- ./counted -m 2 count >trial.json 2>errors
    jq -e '.rows[] | select(.variant == "same") | .verdict == "unclear" and .speedup == null' trial.json
    assert_contains "$(<errors)" "Give --rate"
}

@test "each failure ends the trial with its cause and the last output" {
    fails_with "the load (as-is) failed with status 3" --load 'echo refused; exit 3' "${SERVER[@]}"
    assert_contains "$output" refused
    fails_with "--rate: 'tps=([0-9]+)' matches nothing" "${LOAD[@]}" --rate 'tps=([0-9]+)' "${SERVER[@]}"
    assert_contains "$output" rate=1,000
    fails_with "the server (as-is) ended" --load 'kill $(tail -n 1 pids); sleep 100' "${SERVER[@]}"
    assert_contains "$output" starting
    fails_with "the server (as-is) failed with status 4" "${LOAD[@]}" -- sh -c 'echo no port; exit 4'
    assert_contains "$output" "no port"
    fails_with "was not ready after" --duration 0.3 "${LOAD[@]}" --ready false -- ./server
    touch up
    fails_with "--ready succeeds before the server is started" "${LOAD[@]}" "${SERVER[@]}"
    fails_with "--ready succeeds before" "${LOAD[@]}" --ready 'until test -e up; do sleep 1; done' -- ./server
    fails_with "--ready succeeds before" "${LOAD[@]}" --ready 'sleep 0.1 && test -e up' -- ./server
    fails_with "the load (as-is) failed" --load false --ready 'sleep 0.1' -- sleep 100
    run -127 pagesnoop trial -q "${LOAD[@]}" -- no-such-server
}

@test "the server and the load end with the trial, even if that is killed" {
    local signal
    for signal in INT KILL; do
        start pagesnoop trial -q --load 'echo $$ >>pids; touch loading; exec sleep 100' "${SERVER[@]}"
        wait_until test -e loading
        kill "-$signal" "$PID"
        finish "$PID"
        wait_until none_is_left
        rm loading
    done
}
