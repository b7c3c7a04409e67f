# The faults source, against known counts and against perf.

load ../helpers

# faults_in REGION: the samples that the recording has in a region that the workload printed.
faults_in() {
    pagesnoop report --range "$(awk -v name="$1" '$1 == name { print $2 }' regions)" \
        --format csv >in.csv
    csv_sum in.csv samples
}

base_page_size() {
    awk '$1 == "KernelPageSize:" { print $2 * 1024; exit }' /proc/self/smaps
}

# bats test_tags=guest,user
@test "faults: every first touch is sampled, with the size of its new page" {
    pagesnoop record -s faults -- "$WORKLOADS/first_touches" 1000 0 >regions
    assert_equal "$(faults_in base)" 1000
    assert_equal "$(csv_cell in.csv page_size)" "$(base_page_size)"
}

@test "faults: counts by page size are within 1% of perf's" {
    require_tool perf
    require_thp
    local workload=("$WORKLOADS/first_touches" 50000 100)
    "${workload[@]}" >/dev/null
    pagesnoop record -s faults -m 2048 -- "${workload[@]}" >/dev/null
    pagesnoop report --by page-size --format csv >ours.csv
    perf record -q -N -B -m 2048 -e minor-faults:u -c 1 -d --data-page-size -- "${workload[@]}"
    perf script -F data_page_size >theirs
    local size expected
    for size in 4K 2M; do
        expected=$(grep -cw "$size" theirs)
        assert_near "$(csv_sum ours.csv samples "page_size=$(numfmt --from=iec "$size")")" \
            "$expected" $((expected / 100))
    done
}

@test "faults: -c 100 takes one fault in a hundred, and weighs it so" {
    pagesnoop record -s faults -c 100 -- "$WORKLOADS/first_touches" 50000 0 >regions
    # Each CPU counts to 100 for itself.
    assert_near "$(faults_in base)" 500 "$(nproc)"
    pagesnoop dump --format csv >dump.csv
    assert_equal "$(csv_cell dump.csv period | sort -u)" 100
}

@test "faults: pages that come from the disk are sampled too" {
    [[ $(stat -f -c %T .) != tmpfs ]] || skip "needs a temporary directory on a disk"
    # Small writes keep the file in base pages.
    dd if=/dev/urandom of=data bs=4k count=64 status=none
    pagesnoop record -s faults -- "$WORKLOADS/first_touches" 1 0 data >regions
    assert_equal "$(faults_in file)" $((64 * 4096 / $(base_page_size)))
}

@test "faults: an option that it cannot honour names both" {
    run -2 pagesnoop record -s faults --tlb-misses -- true
    assert_contains "$output" "faults source cannot honour --tlb-misses"
    [[ ! -e pagesnoop.data ]]
}
