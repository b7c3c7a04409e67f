#!/usr/bin/env bats
# Addresses that a sample's registers do not show: probes, joins, copies and thread-local data.

load ../helpers
load ../advice
load ../timer
load ../capture

setup() {
    require_x86
    common_setup
}

teardown() {
    common_teardown
    remove_cgroups
}

habit() {
    record_regions "$WORKLOADS/x86_habits" "$1" "${2:-600}"
    assert_between "$(jq .summary.samples mappings.json)" 1000 1000000
}

start_overwriting() {
    start "$WORKLOADS/x86_habits" overwritten 60000 </dev/null 2>progress
    wait_for_line ready progress
}

# probed_share: of all the samples in pagesnoop.data.
probed_share() {
    report_json --by accuracy >accuracy.json
    share_of accuracy.json '.accuracy == "probed"'
}

@test "a load that overwrites its address gets it from a probe" {
    habit overwritten
    assert_between "$(sampled_share busy)" 85 100
    assert_between "$(probed_share)" 80 100
    # Each probed address is used once.
    pagesnoop report --by address --where accuracy=probed --limit 1 --format csv >top.csv
    assert_between "$(csv_cell top.csv samples)" 1 3
}

@test "without probes, the report shows what is lost, where and why" {
    start_overwriting
    record_for 0.4 "$PID" -s timer --no-probes
    assert_equal "$(probed_share)" 0
    pagesnoop report --unaddressed --by cause,ip --format csv >lost.csv 2>warnings
    assert_between "$(csv_sum lost.csv percent cause=clobbered 'ip~^overwritten\+0x[0-9a-f]+$')" 80 100
    assert_contains "$(<warnings)" "overwrote its address"
    run -0 pagesnoop report --unaddressed
    [[ $output =~ clobbered\ +overwritten\+0x[0-9a-f]+:\ mov\ (r[a-z0-9]+),\ \[(r[a-z0-9]+)\] ]]
    assert_equal "${BASH_REMATCH[1]}" "${BASH_REMATCH[2]}"
    pagesnoop dump --unaddressed --format csv >dump.csv
    assert_equal "$(csv_count dump.csv ip address=)" "$(csv_sum lost.csv samples)"
    assert_equal "$(csv_count dump.csv ip cause=clobbered)" "$(csv_sum lost.csv samples cause=clobbered)"
    run -2 pagesnoop report --unaddressed --require-huge 90
}

@test "probes work for an ordinary user, on a command" {
    become_unprivileged "$WORKLOADS"/{x86_habits,await_cpu}
    "${AS_USER[@]}" ./pagesnoop record -q -s timer -F 999 -- \
        sh -c './x86_habits overwritten 60000 2>/dev/null & ./await_cpu 1 $!; kill $!' 3>&-
    report_json --by accuracy --where function=overwritten >accuracy.json
    assert_between "$(jq '.rows[] | select(.accuracy == "probed").samples' accuracy.json)" 300 2000
}

@test "probes work in a cgroup and in top" {
    require_root
    make_cgroups probed
    start_overwriting
    echo "$PID" >"$CGROUP_MOUNT$TOP/probed/cgroup.procs"
    pagesnoop top -b -s timer -G "$TOP" -d 0.5 -n 2 --by accuracy --format json >top.json
    tail -n 1 top.json >last.json
    assert_between "$(share_of last.json '.accuracy == "probed"')" 80 100
}

# bats test_tags=accuracy
@test "probes leave a debugger two registers, and still find most addresses" {
    start_overwriting
    local target=$PID
    start pagesnoop record -q -s timer -p "$target" -- "$WORKLOADS/await_cpu" 0.8 "$target"
    until has_exited "$PID"; do
        "$WORKLOADS/x86_debugger" "$target" 2
    done
    assert_between "$(probed_share)" 80 100
}

@test "probes go without when a debugger has all four registers" {
    start_overwriting
    local target=$PID
    start "$WORKLOADS/x86_debugger" "$target" 4 hold >held
    wait_for_line ready held
    record_for 0.4 "$target" -s timer
    assert_equal "$(probed_share)" 0
    assert_between "$(jq '.summary | 100 * .unaddressed.clobbered / .samples' accuracy.json)" 80 100
}

@test "probes stay away while a debugger is attached, so that it has all four registers" {
    require_tool gdb
    start_overwriting
    local target=$PID
    start gdb -nx -batch -iex 'set debuginfod enabled off' -p "$target" -ex 'shell echo ready >attached' \
        -ex continue >gdb.log 2>&1
    wait_for_line ready attached
    record_for 0.4 "$target" -s timer
    assert_equal "$(probed_share)" 0
    assert_between "$(jq '.summary | 100 * .unaddressed.clobbered / .samples' accuracy.json)" 80 100
}

@test "a recorder that is killed among its probes leaves the target running, with no breakpoint" {
    start_overwriting
    local target=$PID
    for _ in 1 2 3 4 5; do
        start pagesnoop record -q -s timer -F 10000 -p "$target"
        sleep "0.1$RANDOM"
        stop "$PID"
        "$WORKLOADS/x86_debugger" "$target" 4
    done
    run ! has_exited "$target"
}

# bats test_tags=accuracy
@test "a page that is hit seven times in eight is not blamed for the eighth" {
    local name
    for name in one-in-eight cached-runs; do
        habit $name
        assert_between "$(sampled_share other)" 0 3
        # The time went to the load, and is reported as such.
        assert_between "$(jq '.summary | 100 - 100 * .unaddressed.no_access / .samples' mappings.json)" 50 100
    done
}

# bats test_tags=accuracy
@test "a branch target after padding, or beside a way that is never taken, has its access" {
    local name
    for name in padded join; do
        habit $name
        # The rest is the fence's, which a fast cache leaves more of.
        assert_between "$(sampled_share busy)" 50 100
        assert_between "$(jq '.summary | 100 * .unaddressed.undecodable / .samples' mappings.json)" 0 10
    done
}

# bats test_tags=accuracy
@test "a few small pages do not spoil a chase through huge ones" {
    require_thp
    habit mostly-huge 2500
    assert_between "$(jq '.summary | 100 * .unknown_size / .samples' mappings.json)" 0 3
    assert_between "$(jq .summary.huge_percent mappings.json)" 92 99
    pagesnoop report --require-huge 90
}

# bats test_tags=accuracy
@test "a copy from cold memory is split much nearer to its timed costs than evenly" {
    local truth tolerance
    truth=$("$WORKLOADS/x86_habits" copy-cost 0)
    tolerance=$(jq -n "($truth - 50) * 2 / 3")
    habit copy 1500
    assert_near "$(sampled_share busy)" "$truth" "$tolerance"
    assert_near "$(sampled_share other)" "$(jq -n "100 - $truth")" "$tolerance"
}

@test "thread-local data has its address" {
    habit thread-local
    report_json --by address >addresses.json
    assert_between "$(share_of addresses.json ".address == \"$(csv_cell truth.csv start name=busy)\"")" 90 100
}

# bats test_tags=accuracy
@test "advise finds scattered hot blocks behind loads that overwrite their address" {
    require_thp
    start "$WORKLOADS/hot_blocks" 1024 overwriting >printed
    wait_for_line '^ready' printed
    record_for 6 "$PID"
    pagesnoop report -q --by accuracy --format csv >accuracy.csv
    assert_between "$(csv_sum accuracy.csv percent accuracy=probed)" 50 100
    pagesnoop advise -i pagesnoop.data --budget 64M --format csv >advice.csv
    assert_between "$(covered advice.csv "$(awk '$1 == "hot" { print $2 }' printed)" action=promote)" 29 32
}
