#!/usr/bin/env bats
# No verdict without the evidence for it.

load ../helpers
load ../timer

setup() {
    require_x86
    require_thp
    common_setup
}

# record_kind KIND SECONDS [OPTION...]
record_kind() {
    start "$WORKLOADS/verdicts" "$1" >output
    wait_for_line ready output
    record_for "$2" "$PID" -s timer -F 3999 "${@:3}"
}

# bats test_tags=accuracy
@test "--require-huge passes a well-sampled huge program, and not a few samples of it" {
    record_kind huge 3
    run -0 pagesnoop report --require-huge 90
    assert_between "$(report_json | jq .summary.coverage)" 95 100
    pagesnoop dump --where page-kind=thp --format csv >dump.csv
    run -3 pagesnoop report --require-huge 90 --time "$(csv_cell dump.csv time | sed -n '2000p; 2008p' | paste -sd-)"
    assert_contains "$output" "cannot be told"
}

# bats test_tags=accuracy
@test "--require-huge is not met by the few samples that gathers leave" {
    grep -qw avx2 /proc/cpuinfo || skip "needs AVX2"
    record_kind gathers 1
    run -3 pagesnoop report --require-huge 90
    run -0 pagesnoop advise
    assert_lacks "$output" "Nothing to gain"
}

# bats test_tags=accuracy
@test "a heap that comes in small pieces is large, and its ranges are no larger than it" {
    record_kind pieces 1
    assert_between "$(report_json | jq .summary.huge_percent_large)" 20 65
    run -3 pagesnoop report --require-huge 90
    pagesnoop advise --format csv >advice.csv
    assert_between "$(csv_sum advice.csv bytes action=promote)" $((64 << 20)) $((128 << 20))
}

@test "memory that was never written is judged by the pages touched" {
    record_kind unwritten 1
    assert_equal "$(pagesnoop advise --format json | jq -r .summary.verdict)" promote
}

# bats test_tags=accuracy
@test "evenly used blocks claim their true share, and each has its reason" {
    record_kind even 3 -F 9999
    pagesnoop advise --budget 256M --format json >advice.json
    assert_near "$(jq .summary.small_page_percent advice.json)" 3.2 1.5
    pagesnoop advise --format csv >advice.csv
    assert_between "$(csv_count advice.csv reason action=promote)" 2049 4000
    assert_equal "$(csv_cell advice.csv reason action=promote | sort -u)" nohugepage
}

@test "a busy set-uid program is not said to be asleep" {
    require_root
    become_unprivileged
    install -m 4755 "$(command -v awk)" busy
    # shellcheck disable=SC2016
    "${AS_USER[@]}" ./busy 'BEGIN { while ((getline < "/proc/self/status") > 0) if ($1 == "Uid:") exit $3 }' ||
        skip "needs set-uid programs"
    "${AS_USER[@]}" ./pagesnoop record -q -s timer -- ./busy 'BEGIN { for (i = 0; i < 1e7; i++) x += i }'
    run -0 pagesnoop report
    assert_contains "$output" "set-uid"
    assert_contains "$output" "-p"
    assert_lacks "$output" "slept"
}

@test "one name in two files is two rows, with as much path as tells them apart" {
    require_tool cc
    local name
    for name in a b; do
        mkdir "$name"
        cat >"$name/util.c" <<C
static volatile unsigned table[1 << 22];
__attribute__((noinline)) static void scan(void) { for (unsigned i = 0, at = 0; i < 1 << 16; i++) table[(at = at * 1664525 + 1) >> 10]++; }
void run_$name(void) { scan(); }
C
        cc -O1 -g -shared -fPIC -o "lib$name.so" "$name/util.c"
    done
    echo 'void run_a(void), run_b(void); int main(void) { for (;;) run_a(), run_b(); }' >main.c
    cc -o main main.c -L. -la -lb -Wl,-rpath,"$PWD"
    start ./main
    record_for 0.3 "$PID" -s timer -F 3999

    top_two() {
        "$@" --format csv --limit 2 2>/dev/null | tail -n +2 | cut -d, -f1 | sort | xargs
    }
    assert_equal "$(top_two pagesnoop report --by line)" "a/util.c:2 b/util.c:2"
    assert_equal "$(top_two pagesnoop report --by variable)" "liba.so:table libb.so:table"
    assert_equal "$(top_two pagesnoop report --by function)" "liba.so:scan libb.so:scan"
    assert_equal "$(top_two pagesnoop report --by function,object)" "scan scan"
    assert_equal "$(top_two pagesnoop report --by line --where variable=libb.so:table)" "util.c:2"
    assert_equal "$(top_two pagesnoop report --by variable --where line=util.c:2 --where variable=table)" \
        "liba.so:table libb.so:table"
    assert_equal "$(top_two pagesnoop report --by function --where line=a/util.c:2)" scan
    assert_equal "$(top_two pagesnoop diff pagesnoop.data pagesnoop.data --by line --sort percent_after)" \
        "a/util.c:2 b/util.c:2"
}

@test "diff leads with what changed overall" {
    record_kind unwritten 0.4 -o before.data
    stop "$PID"
    record_kind huge 0.4 -o after.data
    run -0 pagesnoop diff before.data after.data --by function
    [[ $output =~ on\ huge\ pages\ +(0\.0|\<0\.1)%\ +(9[0-9]|100).*CPU\ time.*kernel.*faults.*resident.*read_among ]] ||
        fail "$output"
}
