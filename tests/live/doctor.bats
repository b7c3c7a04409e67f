# doctor: what it finds here, and what it says stands in the way.

load ../helpers

# bats test_tags=guest,user
@test "doctor: lists the sources, and maps the header page of a software counter" {
    pagesnoop doctor --format csv >doctor.csv
    assert_equal "$(head -n 1 doctor.csv)" check,status,detail,fix
    assert_equal "$(csv_count doctor.csv check 'check~^source/')" 4
    assert_equal "$(csv_cell doctor.csv status check=source/faults)" usable
    assert_equal "$(csv_count doctor.csv check status=unusable fix=)" 0
    assert_contains "$(csv_cell doctor.csv detail check=pmu/software)" "header page mapped"
    assert_contains "$(csv_cell doctor.csv detail check=paranoid)" \
        "level $(</proc/sys/kernel/perf_event_paranoid):"
}

@test "doctor: shows the THP settings, the pools and the cgroups" {
    require_thp
    pagesnoop doctor --format json >doctor.json
    detail() {
        jq -r --arg check "$1" '.rows[] | select(.check == $check) | .detail' doctor.json
    }
    assert_contains "$(detail thp)" \
        "defrag $(sed 's/.*\[\(.*\)\].*/\1/' /sys/kernel/mm/transparent_hugepage/defrag)"
    assert_contains "$(detail hugetlb/2M | tr -d ,)" \
        "$(</sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages) in the pool"
    [[ $(detail cgroups) =~ ^v[12]\ at\ / ]]
    [[ $(detail page-size) =~ PAGEMAP_SCAN|smaps ]]
    [[ -n $(detail mthp) ]]
    [[ $(detail tlb) =~ ^unknown|TLB\ entr ]]
}

@test "doctor: the self-test passes under every usable source" {
    pagesnoop doctor --selftest --format csv >doctor.csv || fail "$(<doctor.csv)"
    assert_equal "$(csv_count doctor.csv check 'check~^selftest/' status=passed)" \
        $((3 * $(csv_count doctor.csv check status=usable)))
}

@test "doctor: a virtual machine's missing PMU is named" {
    PAGESNOOP_SYSROOT=$FIXTURES/sysfs/amd-guest pagesnoop doctor --format csv >doctor.csv
    assert_contains "$(csv_cell doctor.csv detail check=source/ibs)" "virtual machine has no PMU"
    assert_contains "$(csv_cell doctor.csv detail check=source/pebs)" "needs an Intel CPU"
}

@test "doctor: seccomp is named, and fails the self-test" {
    run -1 "$WORKLOADS/no_perf" pagesnoop doctor --selftest --format csv -o doctor.csv
    assert_equal "$(csv_count doctor.csv check status=usable)" 0
    assert_contains "$(csv_cell doctor.csv detail check=source/faults)" seccomp
    assert_equal "$(csv_cell doctor.csv status check=seccomp)" limited

    run -1 "$WORKLOADS/no_perf" pagesnoop record -- true
    assert_contains "$output" "seccomp filter forbids perf_event_open"
}
