#!/usr/bin/env bats
# record -g and --origins, and the keys that they serve.

load ../helpers
load ../names
load ../postgres

teardown() {
    postgres_teardown
    common_teardown
}

PROGRAMS=$SOURCE_DIR/tests/fixtures/stacks

record_stacks() {
    pagesnoop record -q -g -s timer -F 3000 "$@"
}

# The share of the samples with an address whose stack matches.
stack_share() {
    report_by stack
    csv_sum rows.csv percent "stack~$1"
}

assert_stacks_are_whole() {
    report_by stack
    local whole
    whole=$(csv_sum rows.csv samples 'stack~^(_start|_*clone3?|thread_start);')
    assert_between "$(jq -n "100 * $whole / $(csv_sum rows.csv samples)")" "${1:-99}" 100
}

line_with() {
    echo "$1:$(grep -n "$2" "$PROGRAMS/$1" | cut -d: -f1)"
}

# bats test_tags=accuracy
@test "two callers of one leaf get their shares, the inlined one too" {
    require_x86
    local busy
    busy=$(record_stacks -- "$WORKLOADS/callers" shares 1)
    assert_stacks_are_whole
    assert_between "$(stack_share ';main;shares;calm_caller;inlined_step;leaf$')" 15 35
    report_by caller --where 'function~l?af*'
    assert_near "$(csv_cell rows.csv percent caller=busy_caller)" "$busy" 3
    assert_near "$(csv_cell rows.csv percent caller=inlined_step)" "$((100 - ${busy%.*}))" 4

    run -0 pagesnoop report --where 'function=lea*'
    assert_contains "$output" "--where 'function~lea*'"
    report_by function --where 'function!~lea*'
    assert_equal "$(csv_count rows.csv samples function=leaf)" 0
    run -2 pagesnoop report --where 'pid~1*'
}

@test "stacks cross libraries, signal frames and the vDSO, for an ordinary user too" {
    require_x86
    become_unprivileged "$WORKLOADS/callers"
    "${AS_USER[@]}" ./pagesnoop record -q -g -s timer -- ./callers crossing 1
    assert_stacks_are_whole
    assert_between "$(stack_share ';main;crossing;.*qsort.*;compare;leaf$')" 3 60
    assert_between "$(stack_share ';main;crossing;(raise|gsignal);.*;handler;leaf$')" 3 60
    assert_between "$(stack_share ';in_thread;leaf$')" 20 80
    report_by stack --unaddressed --where 'object=[vdso]'
    assert_between "$(csv_sum rows.csv percent 'stack~;main;crossing;')" 90 100
}

@test "a stack that is too deep says that it was cut" {
    require_x86
    record_stacks -- "$WORKLOADS/callers" deep 0.2
    report_by stack --where function=leaf
    assert_equal "$(csv_cell rows.csv stack)" "[cut];under;leaf"
    run -0 pagesnoop report --by stack
    assert_equal "$(grep -c 'stacks are cut because they are deeper' <<<"$output")" 1
    assert_lacks "$(pagesnoop report --by function 2>&1)" "stacks are cut"
}

@test "a secret on the stack is nowhere in the recording" {
    require_x86
    local secret=correct-horse-battery-staple
    record_stacks --origins -- "$WORKLOADS/callers" secret 0.2 <<<"$secret"
    assert_between "$(stack_share ';main;under;leaf$')" 30 100
    python3 "$SOURCE_DIR/tests/support/inflate.py" pagesnoop.data >inflated
    grep -qa under inflated
    run ! grep -qa -e correct- -e -staple inflated
}

# bats test_tags=accuracy
@test "containers on one heap are told apart by origin, and their readers by own line" {
    require_x86
    require_tool g++
    g++ -O2 -g "$PROGRAMS/containers.cc" -o containers
    record_stacks --origins -- ./containers 0.7
    assert_stacks_are_whole
    report_by function --where 'function~read_*'
    mv rows.csv readers.csv
    report_by origin --where 'function~read_*'
    for name in prices users events; do
        assert_near "$(csv_cell rows.csv percent origin=load_$name)" \
            "$(csv_cell readers.csv percent function=read_$name)" 5
    done
    report_by own-line --where function=read_prices
    assert_between "$(csv_cell rows.csv percent "own_line=$(line_with containers.cc 'reads prices')")" 95 100

    run -0 pagesnoop report
    assert_contains "$output" "built by load_prices ($(line_with containers.cc 'builds prices'))"

    # Inlining is enough here, so no stack is needed. And what was built earlier has no origin.
    start ./containers 60
    # shellcheck disable=SC2016 # awk's own field
    wait_until awk '$14 > 50 { exit 0 } { exit 1 }' "/proc/$PID/stat"
    record_for 0.3 "$PID" --origins -s timer
    report_by own-line,origin --where function=read_prices
    assert_between "$(csv_cell rows.csv percent origin= "own_line=$(line_with containers.cc 'reads prices')")" 90 100
}

@test "faults have origins of their own" {
    pagesnoop record -q -s faults --origins -- "$WORKLOADS/globals" 0
    report_by origin --where variable=hash_table
    assert_equal "$(csv_cell rows.csv origin)" touch_pages
}

# bats test_tags=accuracy
@test "Rust's stacks reach the start of the thread" {
    require_x86
    require_tool rustc
    rustc -O -g "$PROGRAMS/lookups.rs"
    record_stacks -- ./lookups >/dev/null
    assert_stacks_are_whole
    report_by own-line --where 'stack~*look_up*'
    assert_between "$(csv_sum rows.csv percent own_line~^lookups.rs:)" 99 100
}

# bats test_tags=accuracy
@test "a stripped Go program has its names, lines and stacks" {
    require_x86
    require_tool go
    GOCACHE=$PWD/cache go build -ldflags='-s -w' "$PROGRAMS/lookups.go"
    record_stacks -- ./lookups
    report_by stack,line --where function=main.leaf
    assert_between "$(csv_sum rows.csv percent 'stack=runtime.goexit;runtime.main;main.main;main.middle;main.leaf' \
        "line=$(line_with lookups.go 'reads the table')")" 95 100
}

# bats test_tags=accuracy
@test "Python's stacks reach its start" {
    require_x86
    record_stacks -- python3 -c 'import json
for _ in range(8): json.loads(json.dumps({str(i): [i] for i in range(30000)}))'
    assert_stacks_are_whole 95
}

@test "folded stacks and go tool pprof give the report's shares" {
    require_x86
    record_stacks -- "$WORKLOADS/callers" shares 0.3 >/dev/null
    local share
    share=$(stack_share ';busy_caller;')
    pagesnoop report --format folded >stacks.txt
    run ! grep -vE '^[^ ].* [0-9]+$' stacks.txt
    assert_near "$(awk '{ all += $NF } /;busy_caller;/ { busy += $NF }
        END { print 100 * busy / all }' stacks.txt)" "$share" 0.2

    require_tool go
    pagesnoop report --format pprof -o profile.pb.gz
    go tool pprof -top -cum profile.pb.gz >top
    assert_near "$(awk '$6 == "busy_caller" { print $5 + 0 }' top)" "$share" 0.2
    grep -q 'inlined_step (inline)' top
    go tool pprof -raw profile.pb.gz >raw
    grep -q '^PeriodType: access_time nanoseconds' raw
    grep -q 'owner:\[glibc-malloc\] page_kind:\[[a-z]*\] page_size:\[' raw
    assert_lacks "$(grep -A1 '^Samples:' raw)" cpu
    awk '/^Mappings/ { exit } listing && $1 ~ /^[0-9]+:$/ && $1 + 0 != ++id { exit 1 }
        /^Locations/ { listing = 1 }' raw
}

@test "top groups by caller" {
    require_x86
    start "$WORKLOADS/callers" shares 60 >/dev/null
    pagesnoop top -q -b -n 2 -d 400ms -F 4000 -g -s timer -p "$PID" --by caller --format csv >rows.csv
    assert_between "$(csv_cell rows.csv percent caller=busy_caller | tail -n 1)" 50 95
}

@test "perf's call chains and its page sizes of code are read" {
    require_tool perf
    build_globals globals -O0 -fno-omit-frame-pointer
    perf record -q --no-bpf-event --no-buildid-cache -e minor-faults:u -c 1 -d -g --code-page-size \
        -- ./globals 0 >/dev/null
    report_by stack -i perf.data --where function=touch_pages
    assert_between "$(csv_sum rows.csv samples 'stack~;main;run_globals;touch_pages$')" 12288 13000
    report_by page-size -i perf.data --code --where function=touch_pages
    assert_equal "$(csv_cell rows.csv page_size)" "$(getconf PAGESIZE)"
}

# bats test_tags=accuracy
@test "PostgreSQL's stacks reach its start" {
    require_x86
    require_postgres
    postgres_start
    postgres_fill 1
    start pgbench --select-only --no-vacuum -T 60 >/dev/null
    record_stacks -p "$POSTGRES_PID" -- "$WORKLOADS/await_cpu" 0.7 "$POSTGRES_PID"
    assert_stacks_are_whole 95
}

# bats test_tags=accuracy
@test "stacks pass through Node's generated code, which gets the option that names it" {
    require_x86
    require_tool node
    record_stacks -- node -e 'const all = new Float64Array(1 << 22)
        for (let i = 0, j = 1; i < 2e7; i++) all[j = (j * 5 + 1) % all.length]++'
    report_by stack --where 'object=[jit]'
    assert_between "$(csv_sum rows.csv percent 'stack~^_start;')" 90 100
    run -0 pagesnoop report --by function
    assert_contains "$output" --perf-basic-prof
    run -0 pagesnoop report --by-page-size
    [[ $output != *--perf-basic-prof* ]]
    run -0 pagesnoop advise
    assert_lacks "$output" --perf-basic-prof
    run -0 pagesnoop diff pagesnoop.data pagesnoop.data
    assert_lacks "$output" --perf-basic-prof
}
