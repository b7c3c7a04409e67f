# Reading perf's own files: those recorded here, and public ones from real hardware.

load ../helpers

# The workload must not write into a piped recording.
record_faults() {
    # shellcheck disable=SC2016
    perf record -q -N -B -m 1024 -e minor-faults:u -c 1 -d "$@" -- \
        sh -c '"$0" 20000 30 >/dev/null' "$WORKLOADS/first_touches"
}

# At some sizes, perf 6.1 leaves out the end of its last block, which is here a second program's.
record_compressed() {
    # shellcheck disable=SC2016
    perf record -q -N -B -m 1024 -e minor-faults:u -c 1 -d --data-page-size -z "$@" -- \
        taskset -c "$(cut -d ' ' -f 39 /proc/self/stat)" \
        sh -c '"$0" 20000 30; "$0" 5000 0' "$WORKLOADS/first_touches" >/dev/null
}

# matches_perf_report FILE: ours.csv has the counts that perf reports for the file.
matches_perf_report() {
    perf report -i "$1" --mem-mode --sort data_page_size -n --stdio 2>/dev/null |
        awk '$1 ~ /%$/ { print $3, $2 }' | numfmt --from=iec | sort >theirs
    paste -d ' ' <(csv_cell ours.csv page_size) <(csv_cell ours.csv samples) | sort >ours
    assert_equal "$(<ours)" "$(<theirs)"
    assert_between "$(csv_sum ours.csv samples)" 20030 40000
}

@test "perf.data: a plain file gives perf's counts by page size, also through a pipe" {
    require_tool perf
    record_faults --data-page-size
    pagesnoop report -i perf.data --by page-size --format csv >ours.csv
    matches_perf_report perf.data
    # shellcheck disable=SC2002
    cat perf.data | pagesnoop report -i - --by page-size --format csv | cmp - ours.csv

    pagesnoop report -i perf.data --by comm,mapping,page-kind --format csv >where.csv
    assert_between "$(csv_sum where.csv samples comm=first_touches 'mapping=[anon]' page_kind=base)" \
        20000 20100
    perf record -q -N -B -e minor-faults:u -c 1 -d --data-page-size -o small.data -- true
    pagesnoop diff perf.data small.data --by page-size --format csv >diff.csv
    local base
    base=page_size=$(getconf PAGESIZE)
    assert_equal "$(csv_cell diff.csv percent_before "$base")" "$(csv_cell ours.csv percent "$base")"
    assert_equal "$(csv_cell diff.csv percent_after "$base")" 100.0
    assert_near "$(csv_cell diff.csv percent_change "$base")" \
        "$(jq -n "100 - $(csv_cell ours.csv percent "$base")")" 0.001
}

@test "perf.data: so does a compressed file" {
    require_tool perf
    record_compressed
    pagesnoop report -i perf.data --by page-size --format csv >ours.csv
    matches_perf_report perf.data
}

@test "perf.data: so does the directory of --threads" {
    require_tool perf
    record_compressed --threads
    pagesnoop report -i perf.data --by page-size --format csv >ours.csv
    matches_perf_report perf.data
    run -1 pagesnoop report -i perf.data/data
    assert_contains "$output" "name the directory"
}

@test "perf.data: so does perf's output through a pipe" {
    require_tool perf
    record_faults --data-page-size -o - | tee piped.data |
        pagesnoop report -i - --by page-size --format csv >ours.csv
    matches_perf_report piped.data
}

@test "perf.data: without page sizes they are unknown, and the command for them is given" {
    require_tool perf
    record_faults
    run -0 --separate-stderr pagesnoop report -i perf.data --by page-size --format csv
    # shellcheck disable=SC2154
    assert_contains "$stderr" "perf record -e minor-faults -c 1 -d --data-page-size"
    assert_equal "$(csv_cell <(echo "$output") page_size)" ""

    head -c 300000 perf.data >cut.data
    pagesnoop report -i cut.data --format json >cut.json
    jq -e '.summary.complete == false and .summary.samples > 1000' cut.json
}

@test "perf.data: public captures without addresses are read to the end, then refused" {
    require_shared
    local name count
    while read -r name count; do
        run -1 pagesnoop report -i "$SHARED/captures/$name.perf.data"
        assert_contains "$output" "holds $count samples, but no data address"
        assert_contains "$output" "perf mem record"
    done <<'END'
aarch64-zstd 8
aarch64-pipe-zstd 8
intel-zstd2 7
intel-pipe-zstd2-trailing-text 7
intel-lost-samples-group 191
intel-lost-samples-pipe 191
i686-32bit-six-events 703
armv7-32bit 700
intel-raptorlake-hybrid-topology 7
intel-pipe-header-features-6.12 9
intel-ctx-switch-namespaces 2
intel-pt-auxtrace 15
END
}

@test "perf.data: addresses of precise cycles come with a warning" {
    require_shared
    pagesnoop report -i "$SHARED/captures/intel-cometlake-pebs-cycles-pipe-zstd2.perf.data" \
        --by op --format json >report.json
    jq -e '.summary | .samples == 547 and .addressed == 257 and .complete' report.json
    jq -e '.rows | length == 1 and .[0].op == null' report.json
    grep -q "not known as a memory event" report.json
}

@test "perf.data: the Skylake capture equals perf script, sample for sample" {
    require_shared
    require_tool perf
    local file=$SHARED/captures/intel-skylake-loadlat-weight-struct.perf.data
    perf script -f -i "$file" -F pid,tid,addr,weight,data_src,ip 2>/dev/null | awk '{
        split($1, task, "/")
        match($0, /LVL [A-Z0-9]+/)
        print task[1], task[2], "0x" $2, /OP LOAD/ ? "load" : "store",
            tolower(substr($0, RSTART + 4, RLENGTH - 4)), /TLB L2 miss/ ? "miss" : "hit",
            $(NF - 1), "0x" $NF
    }' >theirs
    pagesnoop dump -i "$file" --format json | jq -r '.rows[] |
        [.pid, .tid, .address, .op, .level, .tlb, .latency, .ip] | join(" ")' >ours
    assert_equal "$(wc -l <ours)" 14
    assert_equal "$(<ours)" "$(<theirs)"
}

# The file holds 64 MB of empty records in a zstd stream with the largest window that is allowed.
@test "perf.data: a decompression bomb is refused within 256 MiB" {
    local cap=$((256 << 20))
    [[ -z ${PAGESNOOP_SANITIZED-} ]] || cap=unlimited # the sanitizer reserves terabytes
    run -1 prlimit --as="$cap" pagesnoop report -i "$FIXTURES/bomb.perf.data"
    assert_contains "$output" "inflates to more than any recording does"
}
