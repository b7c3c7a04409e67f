#!/usr/bin/env bats
# The trial of a command.

load ../helpers
load ../advice

setup() {
    common_setup
    require_x86
    require_madvise_mode
}

JOB=(-m 64 -k malloc -n 300 count)

# changes_pages VARIANT: in trial.csv
changes_pages() {
    assert_between "$(csv_cell trial.csv huge_percent variant=as-is)" 0 5
    assert_between "$(csv_cell trial.csv huge_percent "variant=$1" rounds=3 measure=wall-time)" 30 100
}

# bats test_tags=accuracy
@test "an ordinary user finds the better setting, as a line to paste" {
    become_unprivileged "$WORKLOADS/counted"
    # shellcheck disable=SC2016
    local job='./counted "$@"; [ -n "${GLIBC_TUNABLES-}" ] || sleep 0.4'
    run -0 "${AS_USER[@]}" ./pagesnoop trial --runs 6 -- sh -c "$job" "it's" "${JOB[@]}"
    assert_contains "${lines[0]}" "the command will run many times"
    assert_contains "$output" "Best is glibc"
    assert_lacks "$output" intact
    sed -n 's/^Fix  *//p' <<<"$output" >pasted
    "${AS_USER[@]}" ./pagesnoop record -q -F 3999 -- sh pasted
    assert_between "$(pagesnoop report --format json | jq .summary.huge_percent)" 30 100
}

# bats test_tags=accuracy
@test "jemalloc and mimalloc get their own settings" {
    local allocator library
    for allocator in jemalloc mimalloc; do
        library=$(PATH=$PATH:/sbin ldconfig -p | awk "/lib$allocator.so.2 / { print \$NF; exit }")
        [[ -n $library ]] || skip "needs $allocator"
        pagesnoop trial -q --runs 3 --format csv -- env "LD_PRELOAD=$library" "$WORKLOADS/counted" "${JOB[@]}" >trial.csv
        changes_pages "$allocator"
    done
}

@test "where huge pages are in use, it tries without, and a setting that changes nothing is not timed" {
    pagesnoop trial -q --runs 3 --format csv -- "$WORKLOADS/counted" "${JOB[@]:0:2}" -k huge -n 300 count >trial.csv
    assert_between "$(csv_cell trial.csv huge_percent variant=thp-off rounds=3)" 0 5
    assert_equal "$(csv_cell trial.csv speedup variant=glibc rounds=0 verdict=unclear 'not_timed=same page sizes' | wc -c)" 1
}

@test "every run reads the same file, and one that fails ends the trial with its output" {
    echo input >file
    # shellcheck disable=SC2016
    run -1 pagesnoop trial -q -- sh -c 'cat >>seen; [ "$(wc -l <seen)" -lt 4 ] || { echo "no luck"; exit 7; }' <file
    assert_contains "$output" "failed with status 7"
    assert_contains "$output" "no luck"
    assert_equal "$(xargs <seen)" "input input input input"
    run -127 pagesnoop trial -q -- no-such-command
}

@test "every run gets the user's descriptor limit, and their session, by which the CPU is shared" {
    ulimit -S -n 500
    # shellcheck disable=SC2016
    pagesnoop trial -q --runs 3 -- sh -c 'echo $(ulimit -n) $(cut -d " " -f 6 /proc/self/stat) >>limits'
    assert_between "$(wc -l <limits)" 5 20
    assert_equal "$(sort -u limits)" "500 $(cut -d " " -f 6 /proc/self/stat)"
}

@test "a variant of the user's is timed, and the fix keeps the caller's own values to itself" {
    # shellcheck disable=SC2016
    GLIBC_TUNABLES=glibc.secret=1 pagesnoop trial -q --runs 3 --variant "quick:'a b'" \
        --format csv -- sh -c 'echo "$GLIBC_TUNABLES $0" >>seen' >trial.csv
    assert_contains "$(<seen)" "glibc.secret=1:glibc.malloc.hugetlb=1 sh"
    assert_contains "$(<seen)" "glibc.secret=1 a b"
    assert_lacks "$(<trial.csv)" secret
    assert_equal "$(csv_cell trial.csv rounds variant=quick)" 3
}

# bats test_tags=accuracy
@test "memory and faults are those of the whole family" {
    # shellcheck disable=SC2016
    pagesnoop trial -q --runs 3 --variant two:TWO=1 --format json -- bash -c '
        hold() { dd if=/dev/zero bs=16M count=1 status=none | { head -c 1 && "$@"; }; }
        hold ${TWO:+hold} sleep 0.3' >trial.json
    assert_between "$(jq '.rows[] | select(.variant == "two") | .extra_bytes' trial.json)" $((12 * MIB)) $((24 * MIB))
    jq -e '.rows[0].faults + 3000 < .rows[-1].faults and .rows[0].user_time != null' trial.json
}
