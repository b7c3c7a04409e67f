#!/usr/bin/env bats
# Memory is called by its owner, and alike in every command.

load ../helpers
load ../advice
load ../timer
load ../postgres

setup() {
    common_setup
    require_x86
    require_madvise_mode
}

teardown() {
    postgres_teardown
    common_teardown
}

owner_share() {
    pagesnoop report -q -i run.data --by owner --format csv >owners.csv
    csv_sum owners.csv percent "owner=$1"
}

# assert_owner OWNER LABEL: of the running program's hot memory.
assert_owner() {
    advise_on "$PID"
    assert_between "$(owner_share "$1")" 40 100
    assert_contains "$(pagesnoop report -q -i run.data)" "$2"
    if [[ $1 && $1 != static ]]; then # the label is the owner's own
        assert_contains "$(pagesnoop report -q -i run.data --by owner --where "owner=$2")" "$2"
        assert_contains "$(pagesnoop diff -q run.data run.data --by owner)" "$2"
    fi
    assert_contains "$(pagesnoop advise -v -i run.data)" "$2"
    assert_contains "$(pagesnoop maps -p "$PID" --limit 1000)" "$2"
    stop "$PID"
}

start_containers() {
    containers_command "$1"
    start_ready "${COMMAND[@]}" "$2"
}

@test "malloc's memory has an owner, and a bare mmap has none" {
    start_obstacle 64 malloc
    assert_owner glibc-malloc "malloc heap"
    start_obstacle 64
    assert_owner "" anonymous
    assert_contains "$(pagesnoop advise -v -i run.data)" "whose owner is not known"
}

@test "the heaps of a command's children are one row" {
    # shellcheck disable=SC2016
    pagesnoop record -q -F 4000 -o run.data -- \
        sh -c 'for _ in 1 2 3; do "$0" 64 pieces seconds=0.3; done' "$WORKLOADS/obstacle" >printed
    assert_between "$(owner_share glibc-malloc)" 60 100
    assert_equal "$(csv_count owners.csv owner owner=glibc-malloc)" 1
    pagesnoop report -q -i run.data --by pid --where owner=glibc-malloc --format csv >pids.csv
    assert_between "$(csv_count pids.csv pid)" 3 4
}

@test "a static array is named, in the overview, the advice and the dump" {
    start_obstacle 64 static
    assert_owner static "obstacle .bss"
    [[ $(pagesnoop report -q -i run.data) =~ By\ variable:\ table ]]
    assert_contains "$(csv_cell advice.csv fix)" "the variable table"
    pagesnoop dump -q -i run.data --where owner=static --where variable=table --format csv >dump.csv
    assert_contains "$(head -n 1 dump.csv)" ,period,offset,function,variable
    assert_between "$(($(csv_cell dump.csv offset variable=table 'function~.' | head -n 1)))" 0 $((65 * MIB))
}

# bats test_tags=accuracy
@test "the Java heap" {
    require_tool java javac
    start_containers java-G1GC hash
    assert_owner java-heap "Java heap"
}

# bats test_tags=accuracy
@test "the Go heap" {
    require_tool go
    start_containers go tree
    assert_owner go-heap "Go heap"
}

# bats test_tags=accuracy
@test "Python's objects" {
    require_tool python3
    start_containers python tree
    assert_owner python-heap "Python objects"
}

# bats test_tags=accuracy
@test "V8's small mappings roll up, and get no setting that cannot reach them" {
    require_tool node
    start_containers node tree
    assert_owner v8-heap "V8 heap"
    assert_equal "$(pagesnoop report -q -i run.data | grep -c '^V8 heap ')" 1
    assert_contains "$(csv_cell advice.csv fix 'reason~unaligned' | head -n 1)" "mappings of 256K"
    # A collapse reaches only its large objects, so it is not offered for the whole.
    run pagesnoop advise -i run.data
    assert_contains "$output" "mappings are too small"
    assert_lacks "$output" "now       pagesnoop promote"
    assert_lacks "$output" "trial -p"
}

# bats test_tags=accuracy
@test "PostgreSQL's segment is one owner across its processes" {
    require_postgres
    postgres_start shared_buffers=128MB huge_pages=off
    postgres_fill 3
    start pgbench --select-only --no-vacuum --client=2 -T 60 &>/dev/null
    record_samples "$POSTGRES_PID" 2000
    assert_between "$(owner_share postgresql-shared)" 5 100
    assert_between "$(owner_share glibc-malloc)" 5 100
    assert_contains "$(pagesnoop maps -p "$POSTGRES_PID")" "PostgreSQL shared memory"
}
