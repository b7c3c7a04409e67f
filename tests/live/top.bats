#!/usr/bin/env bats
# `top` without a screen: tables, Prometheus metrics, and what a long run holds on to.

load ../helpers

teardown() {
    common_teardown
    [[ -z ${CGROUP-} ]] || wait_until rmdir "$CGROUP"
}

# subject NAME HUGE_PERCENT: sets PID.
subject() {
    require_x86
    require_thp
    start "$WORKLOADS/page_mix" "$@" >ready
    wait_for_line ready ready
}

make_cgroup() {
    local mount
    require_root
    mount=$(awk '$3 == "cgroup" && $4 ~ /perf_event/ { v1 = $2 } $3 == "cgroup2" { v2 = $2 }
        END { print v1 ? v1 : v2 }' /proc/mounts)
    [[ -w $mount ]] || skip "needs a writable cgroup hierarchy"
    CGROUP=$(mktemp -d "$mount/pagesnoop-test.XXXXXX")
}

# metric FILE REGEX: the sum of the series that match.
metric() {
    grep -E "^pagesnoop_$2" "$1" | awk '{ sum += $NF } END { printf "%.0f\n", sum }'
}

# bats test_tags=accuracy
@test "CSV has one header, a row for each interval and the right huge-page share" {
    subject mixed 70
    pagesnoop top -p "$PID" -F 4000 -d 0.5 -n 4 --format csv >top.csv
    assert_equal "$(head -n 1 top.csv)" \
        time,pid,comm,samples,percent,pages,huge_percent,tlb_misses,mean_latency,tlb_miss_percent
    assert_equal "$(wc -l <top.csv)" 5
    assert_equal "$(csv_cell top.csv time "pid=$PID" comm=mixed | awk '{ printf "%g ", $1 }')" \
        '0 0.5 1 1.5 '
    assert_near "$(csv_sum top.csv huge_percent)" $((4 * 70)) $((4 * 5))
}

@test "JSON is one object a line, with a summary of that interval alone" {
    subject mixed 50
    pagesnoop top -p "$PID" -d 0.25 -n 3 --by-page-size --where page-size=2M --format json >top.json
    assert_equal "$(wc -l <top.json)" 3
    assert_equal "$(jq -sc 'map(.summary | [.time, .duration, .lost])' top.json)" \
        '[[0,0.25,0],[0.25,0.25,0],[0.5,0.25,0]]'
    assert_equal "$(jq -sc '[.[].rows[] | [.page_size, .page_kind, .percent]] | unique' top.json)" \
        '[[2097152,"thp",100]]'
    assert_between "$(jq -s 'map(.summary.samples) | max' top.json)" 1 275
}

@test "accesses without an address get their causes, and one warning" {
    require_x86
    start "$WORKLOADS/x86_segment"
    run -0 --separate-stderr pagesnoop top -q -p "$PID" -d 0.3 -n 3
    assert_contains "$output" thread-local
    # shellcheck disable=SC2154
    assert_equal "$(grep -c 'could not be recovered' <<<"$stderr")" 1
}

# bats test_tags=guest
@test "a pipe gets text without -b, and a command's own output stays out of it" {
    run -0 --separate-stderr pagesnoop top -s faults -d 1m -- bash -c 'echo from-the-command'
    assert_contains "$output" TIME
    assert_contains "$output" bash
    assert_lacks "$output" $'\e'
    run ! grep '^from-the-command' <<<"$output"
    # shellcheck disable=SC2154
    assert_contains "$stderr" from-the-command
}

@test "intervals go on while the target sleeps, and SIGINT ends the run cleanly" {
    start sleep 600
    start pagesnoop top -p "$PID" -d 0.05 --format json -o top.json
    wait_for_line '"time": ?0\.1' top.json
    kill -INT "$PID"
    finish "$PID"
    assert_equal "$status" 0
    assert_equal "$(jq -sc '.[2] | [.summary.samples, .rows]' top.json)" '[0,[]]'
}

@test "a closed pipe ends the run, and a full disk is an error" {
    start sleep 600
    run -0 timeout 30 bash -c "pagesnoop top -q -p $PID -d 0.05 --format json | head -n 1"
    assert_equal "${#lines[@]}" 1
    run -1 pagesnoop top -p "$PID" -d 0.05 --format json -o /dev/full
    assert_contains "$output" 'No space left'
}

@test "wrong usage is explained" {
    run -2 pagesnoop top -p $$ -d 0
    assert_contains "$output" 'at least 10ms'
    run -2 pagesnoop top -p $$ -n 0
    assert_contains "$output" 'at least one interval'
    run -2 pagesnoop top -p $$ --by time
    assert_contains "$output" '-d sets'
    run -2 pagesnoop top -p $$ --by line
    assert_contains "$output" 'report --by line'
    run -2 pagesnoop top -p $$ --sort nonsense
    assert_contains "$output" huge_percent
    run -2 pagesnoop top -p $$ --format prometheus --by pid
    assert_contains "$output" 'always by cgroup'
}

@test "a failed start runs no command and leaves the output file as it was" {
    run -1 pagesnoop top --format prometheus -o missing/top.prom -- touch started
    [[ ! -e started ]]
    mkdir out
    echo before >out/top.csv
    run -127 pagesnoop top --format csv -o out/top.csv -- ./no-such-command
    assert_equal "$(cat out/*)" before
    assert_equal "$(ls -A out)" top.csv
}

# bats test_tags=accuracy
@test "Prometheus counters rise, pass promtool, and replace their file atomically" {
    require_tool promtool
    make_cgroup
    subject mixed 70
    echo "$PID" >"$CGROUP/cgroup.procs"
    mkdir out
    umask 022
    start pagesnoop top --cgroup "$CGROUP" -F 4000 -d 0.1 --format prometheus -o out/top.prom
    wait_for_line '^pagesnoop_samples_total' out/top.prom
    ln out/top.prom early.prom
    local early
    early=$(<early.prom)
    has_enough() { (($(metric out/top.prom samples_total) > $(metric early.prom samples_total) + 3000)); }
    wait_until has_enough
    kill -TERM "$PID"
    finish "$PID"
    assert_equal "$status" 0

    assert_equal "$(<early.prom)" "$early"
    assert_equal "$(ls -A out)" top.prom
    assert_equal "$(stat -c %a out/top.prom)" 644
    promtool check metrics <out/top.prom
    local series="sample_weight_total\\{cgroup=\"/${CGROUP##*/}\""
    assert_near $((100 * $(metric out/top.prom "$series,page_size=\"2097152\",page_kind=\"thp\"") /
        $(metric out/top.prom "$series"))) 70 5
    grep -qx 'pagesnoop_lost_records_total 0' out/top.prom
}

# Runs more processes, and waits until top has seen them all end and has then been idle a while.
live_and_settle() {
    echo "$1" >&"$REQUESTS"
    WAIT_SECONDS=180 wait_for_line "^done $2\$" lives
    local seen
    seen=$(wc -l <top.json)
    has_settled() {
        (($(wc -l <top.json) >= seen + 15)) &&
            [[ $(tail -n 10 top.json | jq -s 'map(.summary.samples) | add') == 0 ]]
    }
    wait_until has_settled
}

# One look may catch top while it reads a file.
lasting_descriptors() {
    for _ in 1 2 3 4 5; do
        find "/proc/$PID/fd" -mindepth 1 | wc -l
        sleep 0.03
    done | sort -n | sed -n 1p
}

# The kernel may take the pages of files away at any time.
own_kilobytes() {
    awk '$1 == "RssAnon:" { print $2 }' "/proc/$PID/status"
}

@test "10,000 short-lived processes leave no descriptors or memory behind" {
    make_cgroup
    mkfifo requests
    exec {REQUESTS}<>requests
    start "$WORKLOADS/short_lives" <requests >lives
    echo "$PID" >"$CGROUP/cgroup.procs"
    # malloc's thread cache pins some hundred pages after any burst, which would pass for a leak.
    GLIBC_TUNABLES=glibc.malloc.tcache_count=0 \
        start pagesnoop top -G "$CGROUP" -s faults -d 0.1 --by pid --format json -o top.json
    wait_for_line summary top.json

    local descriptors memory pids
    live_and_settle 1000 1000
    descriptors=$(lasting_descriptors)
    memory=$(own_kilobytes)
    live_and_settle 9000 10000
    # On a busy machine, pids come round again.
    pids=$(grep -v 'done' lives | sort -u | wc -l)
    assert_between "$(jq -s '[.[].rows[].pid] | unique | length' top.json)" $((pids * 9 / 10)) $((pids + 1))
    assert_equal "$(lasting_descriptors)" "$descriptors"
    # AddressSanitizer holds freed memory back; there its leak check decides, through the status.
    [[ -n ${PAGESNOOP_SANITIZED-} ]] || assert_between "$(own_kilobytes)" 1 $((memory + 256))
    kill -TERM "$PID"
    finish "$PID"
    assert_equal "$status" 0
}
