#!/usr/bin/env bats
# Threads and pages that do not last.
# bats file_tags=accuracy

load ../helpers
load ../timer

setup() {
    require_x86
    require_thp
    common_setup
}

# record_changing HABIT SECONDS [OPTION...]: as an ordinary user.
record_changing() {
    # Its phases go by the clock, so their shares are known only if it need not wait for a CPU.
    ((EUID != 0)) || renice -n -20 -p "$BASHPID" >/dev/null
    become_unprivileged "$WORKLOADS/changing"
    start "${AS_USER[@]}" ./changing "$1" "$2" >output
    wait_for_line ready output
    "${AS_USER[@]}" ./pagesnoop record -q -s timer -p "$PID" "${@:3}"
    finish "$PID"
}

check_requests() {
    record_changing "$1" 12
    report_json >report.json
    assert_near "$(jq .summary.huge_percent_large report.json)" "$(sed -n 's/^huge //p' output)" 3
    assert_between "$(jq .summary.duty report.json)" 0.3 30
}

@test "threads that live for less than a period get their share" {
    check_requests requests
}

@test "so do threads that live for nearly a period" {
    check_requests long-requests
}

@test "at a fixed rate, their time is reported as unsampled" {
    record_changing batched-requests 2 -F 999
    report_json >report.json
    assert_between "$(jq '.summary | 100 * .unsampled_time / .user_time' report.json)" 50 90
    assert_contains "$(<warnings)" "of the user time was not sampled"
    run -3 pagesnoop report --require-huge 90
}

check_sizes() {
    record_changing "$1" 2 -F 3999
    pagesnoop report --by op,page-size --where function=touch_for --where mapping=anon \
        --format csv >sizes.csv 2>/dev/null
    assert_between "$(csv_sum sizes.csv percent op=store page_size=4096)" 0 0.5
    assert_between "$(csv_sum sizes.csv percent op=load page_size=2097152)" 0 0.5
    assert_between "$(csv_sum sizes.csv percent op=store page_size=2097152)" 5 100
    assert_between "$(csv_sum sizes.csv percent op=load page_size=4096)" 5 100
}

@test "pages that mremap swaps have their own size, or none" {
    check_sizes swap
}

@test "pages that are dropped and come back at another size have their own, or none" {
    check_sizes refault
}

@test "samples that have only a mapping follow it onto huge pages" {
    record_changing once 1 -F 3999 --no-probes
    pagesnoop report --by page-size --where accuracy=mapping --where time=0.5- \
        --format csv >sizes.csv 2>/dev/null
    assert_between "$(csv_sum sizes.csv percent page_size=4096)" 0 0.5
    assert_between "$(csv_sum sizes.csv percent page_size=2097152)" 50 100
}
