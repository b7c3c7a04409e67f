#!/usr/bin/env bats
# Binaries that change under the recorder, and paths where the target has planted something.

load ../helpers
load ../names

build_two_versions() {
    require_tool cc
    build_globals app
    build_globals next -Dhash_table=other_table -Dtouch_pages=other
}

@test "a binary that is replaced in mid-run keeps its names, and its successor gets its own" {
    build_two_versions
    start pagesnoop record -q --source faults -- sh -c './app 0 release; ./app 0'
    wait_until has_row variable initialised
    mv next app
    release_once variable initialised
    assert_faults_named
    assert_equal "$(csv_sum rows.csv samples variable=other_table function=other)" 4096
    assert_faults_have_lines
}

@test "a binary that is overwritten in place between two runs is not taken for the old one" {
    build_two_versions
    start pagesnoop record -q --source faults -- sh -c './app 0 release; cat next >app; ./app 0'
    release_once variable initialised
    assert_faults_named
    assert_equal "$(csv_sum rows.csv samples variable=other_table function=other)" 4096
}

@test "a binary that is overwritten before we could read it gives no names" {
    build_two_versions
    mkfifo go
    # The pause outlasts a tick of the clock that stamps files.
    start pagesnoop record -q --source faults -m 1024 -- \
        sh -c 'echo ready; read -r _ <go; ./app 0; sleep 0.05; cat next >app; echo over' >log
    wait_for_line ready log
    suspend_process "$PID"
    echo >go
    wait_for_line over log
    kill -CONT "$PID"
    finish "$PID"
    report_by variable,function --where "object=$PWD/app"
    assert_between "$(csv_sum rows.csv samples variable=)" 12352 13000
    assert_equal "$(csv_count rows.csv samples 'function~other')" 0
}

@test "a library that is truncated in mid-run ends its program but not the recording" {
    require_x86
    require_tool cc
    build_globals library.so -shared -fPIC -DLIBRARY
    ulimit -c 0
    start pagesnoop record -q --source timer -- "$WORKLOADS/plugin_host" 100 ./library.so
    wait_until has_row function lookup
    truncate --size 0 library.so
    finish "$PID"
    assert_equal "$status" $((128 + $(kill -l BUS)))
    assert_equal "$(pagesnoop report --format json | jq .summary.complete)" true
    report_by function --where variable=hash_table
    assert_between "$(csv_sum rows.csv percent 'function~^(lookup|touch_pages)$')" 90 100
}

# record_jit_after SCRIPT: the script runs in the target's namespaces, where /tmp is its own and it
# is pid 1. The workload writes its real map to ./real.map.
record_jit_after() {
    rm -f release real.map pagesnoop.data
    start pagesnoop record -q --source faults -- unshare --mount --pid --fork --kill-child sh -ec \
        "mount -t tmpfs none /tmp; $1; exec ./jit real.map release"
    release_once object '[jit]'
    report_by function --where 'object=[jit]'
    assert_equal "$(csv_sum rows.csv samples)" 400
}

@test "a perf map that is a link, a FIFO, stale or another user's is not read" {
    require_namespaces
    cp "$WORKLOADS/jit" .
    plant="echo 1000 ffffffffffff planted"
    record_jit_after "$plant >/tmp/perf-1.map"
    assert_equal "$(csv_sum rows.csv samples function=planted)" 400

    for script in "$plant >/tmp/elsewhere; ln -s elsewhere /tmp/perf-1.map" \
        "mkfifo /tmp/perf-1.map" \
        "$plant >/tmp/perf-1.map; touch -d yesterday /tmp/perf-1.map" \
        "$plant >/tmp/perf-1.map; chown 65534 /tmp/perf-1.map"; do
        echo "with $script"
        record_jit_after "$script"
        assert_equal "$(csv_count rows.csv samples function=planted)" 0
    done
}

@test "a debug file's path cannot lead out of the target's root or to a FIFO" {
    require_tool cc
    require_root
    mkdir -p root/bin/.debug root/usr/lib/debug/bin outside
    build_globals root/bin/app -static
    objcopy --only-keep-debug root/bin/app outside/app.debug
    objcopy --strip-all --add-gnu-debuglink=outside/app.debug root/bin/app
    ln -s "$PWD/outside/app.debug" root/bin/app.debug
    ln -s ../../../outside/app.debug root/bin/.debug/app.debug
    mkfifo root/usr/lib/debug/bin/app.debug
    ln -s root/release release
    start pagesnoop record -q --source faults -- chroot root /bin/app 0 release
    release_once object /bin/app
    report_by variable --where object=/bin/app
    assert_equal "$(csv_sum rows.csv percent variable=)" 100
}

@test "a FIFO at a recorded binary's path does not block a report by line" {
    build_large_globals app
    pagesnoop record -q --source faults -- ./app 0
    rm app
    mkfifo app
    run -0 timeout 60 pagesnoop report --by line
    assert_contains "$output" "cannot be read here"
}

@test "hostile symbol names stay harmless text" {
    require_tool objcopy
    objcopy --redefine-sym hash_table=$'+cmd,"<b>\e[2J\n\xff' "$WORKLOADS/globals" app
    pagesnoop record -q --source faults -- ./app 0
    report_by variable
    assert_contains "$(<rows.csv)" '"\x2bcmd,""<b>\x1b[2J\x0a\xff",4096,'
    assert_lacks "$(pagesnoop report --by variable)" $'\e'
    assert_lacks "$(pagesnoop diff pagesnoop.data pagesnoop.data --by variable)" $'\e'
    pagesnoop diff pagesnoop.data pagesnoop.data --by variable --format json | jq -e '.rows[0]'
}

@test "names that would keep a demangler busy for ever do not hold up the recorder" {
    require_tool objcopy
    local rust=_RNvC1a1bINvC1a1bFGzzzzzzzzzz_EuE cpp=iE digit
    for digit in {1..9} {A..Z}; do
        cpp=S0_I${cpp}S${digit}_E
    done
    cpp=_Z1fIDp1aI${cpp}E
    objcopy --redefine-sym hash_table=$rust --redefine-sym "row_cache=$cpp" "$WORKLOADS/globals" app
    timeout -s KILL 60 pagesnoop record -q --source faults -m 1024 -- ./app 0
    report_by variable
    assert_equal "$(csv_sum rows.csv samples variable=$rust)" 4096
    assert_equal "$(csv_sum rows.csv samples "variable=$cpp")" 4096
}
