#!/usr/bin/env bats
# Names and stacks of what other compilers, linkers, C libraries and runtimes make.

load ../helpers
load ../names

PROGRAMS=$SOURCE_DIR/tests/fixtures/toolchains

# build_depot COMPILER [FLAG...]
build_depot() {
    require_x86
    require_tool "$1"
    "$1" -O2 -g -Wl,--build-id "$PROGRAMS/depot.c" -o depot "${@:2}"
}

# record_depot [OPTION...]: records some hundred faults.
record_depot() {
    start ./depot ${LABEL:+"$LABEL"} >said
    wait_for_line ready said
    # shellcheck disable=SC2016 # the inner shell's own
    pagesnoop record -q -s faults -p "$PID" "$@" -- sh -c 'faults() { cut -d" " -f10 /proc/$0/stat; }
        goal=$(($(faults) + 300)); until [ "$(faults)" -gt $goal ]; do sleep 0.01; done' "$PID"
    kill "$PID"
    rm said
}

depot_line() {
    echo "depot.c:$(grep -n "// $1" "$PROGRAMS/depot.c" | cut -d: -f1)"
}

# assert_weighing KEYS CONDITION...: the parcels, which take 16 faults in 17, are in such rows.
assert_weighing() {
    report_by "$1"
    assert_between "$(csv_sum rows.csv percent "${@:2}")" 85 100
}

@test "folded code is named by its caller, and otherwise as one of several" {
    require_tool ld.gold
    for icf in safe all; do
        build_depot gcc -ffunction-sections -fuse-ld=gold -Wl,--icf=$icf
        record_depot
        assert_weighing function,field,line 'function={weigh_letters|weigh_parcels}' field= line=
        record_depot -g
        assert_weighing function,field function=weigh_parcels field=parcel.weight
        assert_lacks "$(pagesnoop report --by stack,field,line --format csv)" letter
    done
}

@test "code that lld has folded is never given the other function's type" {
    require_tool ld.lld
    build_depot clang -ffunction-sections -fuse-ld=lld -Wl,--icf=all
    record_depot
    assert_weighing function,field 'function={weigh_letters|weigh_parcels}' field=
    record_depot -g
    assert_weighing function function=weigh_parcels
    assert_lacks "$(pagesnoop report --by stack,field,line --format csv)" letter
}

@test "stacks are whole with rules in .debug_frame only, and without any reach the last return" {
    build_depot gcc -fno-asynchronous-unwind-tables
    record_depot -g
    assert_weighing stack 'stack~^_start;.*;main;serve;handle;weigh_parcels$'
    assert_lacks "$(pagesnoop report --by stack 2>&1)" "stacks are cut"

    build_depot gcc -fno-asynchronous-unwind-tables -g0
    record_depot -g
    assert_weighing stack 'stack=[cut];main;serve;handle;weigh_parcels'
    assert_contains "$(pagesnoop report --by stack 2>&1)" "unwind rule, most of it in $PWD/depot; build"
}

# bats test_tags=accuracy
@test "stacks cross a cgo call" {
    require_x86
    require_tool go
    GOCACHE=$PWD/cache go build "$PROGRAMS/foreign.go"
    start ./foreign
    record_for 1 "$PID" -g -s timer
    report_by stack --where 'stack~*walk'
    assert_between "$(csv_sum rows.csv percent 'stack~;main.main;main.(early|late);.*walk$')" 90 100
}
