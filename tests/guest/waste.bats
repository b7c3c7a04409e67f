#!/usr/bin/env bats
# maps -a, and what demote does on each kernel.

load ../helpers
load ../advice
load ../capture

teardown() {
    common_teardown
    remove_cgroups
    rm -f /dev/hugepages/forgotten
}

# start_in CGROUP ARGUMENT...
start_in() {
    # shellcheck disable=SC2016
    start_ready bash -c 'echo 0 >"$0" && exec "$@"' "$CGROUP_MOUNT$TOP/$1/cgroup.procs" \
        "$WORKLOADS/sparse_heap" "${@:2}"
}

@test "maps -a: a row for each service, shared pages once, and who holds the pool" {
    local box=docker-0123456789abcdef0123456789abcdef.scope
    make_cgroups web.service/worker "$box/init.scope" 'd"b.service'
    start_in web.service/worker 16 4 fork
    start_in "$box/init.scope" 8 1 plain
    start_in 'd"b.service' 8 512 hugetlb shared fork
    start_in 'd"b.service' 4 512 hugetlb fork
    fallocate -l 6M /dev/hugepages/forgotten

    pagesnoop maps -a --format json >all.json
    row() {
        jq -c --arg name "$TOP/$1" ".rows[] | select(.cgroup == \$name) | $2" all.json
    }
    assert_equal "$(row web.service .processes)" 2
    assert_near "$(row web.service .thp_bytes)" $((16 * MIB)) 65536
    assert_near "$(row web.service .zero_bytes)" $((12 * MIB)) $((MIB / 2))
    assert_between "$(row "$box" .base_bytes)" $((8 * MIB)) $((10 * MIB))
    assert_equal "$(row "$box" '[.reason, .thp_bytes]')" '["not-advised",0]'
    assert_equal "$(row 'd"b.service' .hugetlb_bytes)" $((12 * MIB))
    assert_equal "$(jq -c '.summary.pools["2097152"] | [.mapped, .unmapped_files, .other,
        .total - .idle - .reserved, (.nodes | map(.total - .free) | add)] | map(. / 1048576)' \
        all.json)" "[12,6,0,18,18]"

    run -0 pagesnoop maps -a
    assert_contains "$output" "/dev/hugepages/forgotten 6M"
    assert_contains "$output" "docker-0123456789ab "
    run -0 pagesnoop maps -a --format prometheus
    assert_contains "$output" \
        "pagesnoop_resident_bytes{cgroup=\"$TOP/d\\\"b.service\",page_kind=\"hugetlb\"} $((12 * MIB))"
    assert_contains "$output" "{page_size=\"2097152\",state=\"unmapped_files\"} $((6 * MIB))"

    # From a container, nobody can tell who maps the file.
    unshare -pf --mount-proc pagesnoop maps -a --format json >inside.json
    assert_equal "$(jq -c '.summary | [.complete, .pools["2097152"].unmapped_files]' \
        all.json inside.json | paste -sd' ')" "[true,$((6 * MIB))] [false,null]"
}

@test "maps -a: an ordinary user sees their own processes, and how many are left out" {
    become_unprivileged "$WORKLOADS/sparse_heap"
    start_ready "${AS_USER[@]}" ./sparse_heap 4 4
    "${AS_USER[@]}" ./pagesnoop maps -a --format json >all.json
    assert_equal "$(jq -c '.summary | [.processes, .thp_bytes, .pools["2097152"].unmapped_files]' \
        all.json)" "[1,$((4 * MIB)),null]"
    # Kernel threads, of which there are far more, have no memory to leave out.
    assert_between "$(jq .summary.unreadable all.json)" 3 30
    run -2 pagesnoop maps -a -p 1
    assert_contains "$output" "-a and -p"
}

@test "demote: gives memory back, or says that this kernel would not and changes nothing" {
    start_ready "$WORKLOADS/sparse_heap" 24 8
    if [[ $PAGESNOOP_GUEST == 6.1 ]]; then
        run -1 pagesnoop demote -p "$PID"
        assert_contains "$output" "gives no memory back"
        assert_equal "$(smaps_bytes "$PID" AnonHugePages)" $((24 * MIB))
    else
        run -0 pagesnoop demote -p "$PID"
        assert_contains "${lines[1]}" "came back"
        assert_between "$(smaps_bytes "$PID" Anonymous)" 0 $((18 * MIB))
    fi
}
