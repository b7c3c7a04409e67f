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

@test "split DWARF is read from .dwo files and from a package, and never from another build's" {
    require_tool llvm-dwp
    local build
    echo 'struct other { int a; } other;' >other.c
    for build in 'gcc -gdwarf-4' 'gcc -gdwarf-5' 'clang -gdwarf-5'; do
        $build -gsplit-dwarf -c other.c
        $build -gsplit-dwarf -O2 -c "$PROGRAMS/depot.c"
        cc -Wl,--build-id other.o depot.o -o depot
        mkdir -p kept
        mv ./*.dwo kept
        cp kept/other.dwo depot.dwo
        record_depot
        run -0 pagesnoop report --by field
        assert_contains "$output" "the .dwo files of this build were not found"
        assert_lacks "$output" parcel.weight

        PAGESNOOP_DEBUG_PATH=kept assert_weighing field,line field=parcel.weight "line=$(depot_line weighs)"
        llvm-dwp kept/other.dwo kept/depot.dwo -o depot.dwp
        assert_weighing field field=parcel.weight
        rm depot.dwp
    done
    mv kept/depot.dwo .
    assert_weighing field field=parcel.weight
}

@test "Fortran's allocatable arrays have their names, and derived types their fields" {
    require_x86
    require_tool gfortran
    gfortran -O2 -g -fno-inline "$PROGRAMS/mesh.f90" -o mesh
    start ./mesh >said
    wait_for_line ready said
    record_for 0.5 "$PID" -s timer -F 3000
    report_by variable,field --where function=mesh::visit_nodes
    assert_between "$(csv_sum rows.csv percent variable=mesh::nodes field=mesh::node.heat)" 40 100
    assert_equal "$(csv_count rows.csv samples 'variable~grid|draft|spare')" 0
    report_by variable --where function=mesh::visit_grid
    assert_between "$(csv_sum rows.csv percent variable=mesh::grid)" 40 100
    assert_equal "$(csv_count rows.csv samples 'variable~nodes|draft|spare')" 0
    assert_lacks "$(pagesnoop report --by type 2>&1)" "no types for"
}

@test "musl's functions are no origin and no own line, linked statically or not" {
    local link
    for link in -static -pie; do
        build_depot musl-gcc $link
        LABEL=$(printf %0200d 0) record_depot -g --origins
        report_by stack,origin,own-line
        assert_between "$(csv_sum rows.csv percent 'stack~^[^[]*;main;print_labels;' \
            origin=print_labels "own_line=$(depot_line labels)")" 95 100
    done
}

@test "musl's heap has its owner, linked statically or not" {
    require_x86
    require_tool musl-gcc
    local link
    for link in -static -pie; do
        musl-gcc -O2 $link "$PROGRAMS/heaps.c" -o heaps
        start ./heaps >"said$link"
        wait_for_line ready "said$link"
        record_for 0.15 "$PID" -s timer -F 3000
        report_by function,owner
        assert_between "$(csv_sum rows.csv samples function=use_small owner=musl-malloc)" 10 1e6
        assert_between "$(csv_sum rows.csv samples function=use_large owner=musl-malloc)" 10 1e6
        assert_equal "$(csv_count rows.csv samples function=use_own owner=musl-malloc)" 0
        assert_equal "$(csv_count rows.csv samples owner=glibc-malloc)" 0
        stop "$PID"
    done
}

@test "generated code is named from Node's jitdump" {
    require_tool node
    # shellcheck disable=SC2016 # JavaScript
    pagesnoop record -q -s faults -- node --perf-prof --no-concurrent-recompilation -e '
        function fillPages(all) { for (let i = 0; i < all.length; i += 512) all[i] = i }
        const warm = new Float64Array(64 * 512)
        for (let i = 0; i < 3000; i++) fillPages(warm)
        fillPages(new Float64Array(10000 * 512))
        // The dump is found through the living process, so wait until the recorder has it.
        const fs = require("fs"), fds = `/proc/${process.ppid}/fd/`, end = Date.now() + 60000
        const isDump = fd => { try { return fs.readlinkSync(fds + fd).endsWith(".dump") } catch {} }
        while (!fs.readdirSync(fds).some(isDump) && Date.now() < end)
            Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 50)'
    report_by function --where 'object=[jit]'
    assert_between "$(csv_sum rows.csv percent 'function~fillPages')" 80 100
}

@test "generated code is named while its record is still in Node's buffer" {
    require_tool node
    # Functions are added until the dump is seen to lack the newest, which then runs for good.
    # shellcheck disable=SC2016 # JavaScript
    start node --perf-prof --no-concurrent-recompilation --allow-natives-syntax -e '
        const fs = require("fs"), dump = `jit-${process.pid}.dump`, all = new Int32Array(1 << 22)
        let run, size
        do {
            run = eval(`(function lastOne(all, count) { // ${Math.random()}
                for (let i = 0; i < count; i++) all[i * 7919 & 0x3fffff]++ })`);
            %PrepareFunctionForOptimization(run); run(all, 9); run(all, 9)
            size = fs.statSync(dump).size;
            %OptimizeFunctionOnNextCall(run); run(all, 9)
        } while (fs.statSync(dump).size != size)
        fs.writeSync(1, "ready\n")
        run(all, 1e5); for (;;) run(all, 2e5)' >said
    wait_for_line ready said
    record_for 0.3 "$PID" -s timer -F 3000
    report_by function --where 'object=[jit]'
    assert_between "$(csv_sum rows.csv percent 'function~lastOne')" 80 100
}
