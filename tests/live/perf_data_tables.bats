#!/usr/bin/env bats
# What perf.data can make the pipeline remember is bounded.

load ../helpers

# report_crowd STATUS THING COUNT
report_crowd() {
    local cap=$((256 << 20))
    [[ -z ${PAGESNOOP_SANITIZED-} ]] || cap=unlimited # the sanitizer reserves terabytes
    python3 "$SOURCE_DIR/tests/support/crowded_perf_data.py" "$2" "$3" >crowd.data
    run "-$1" prlimit --as="$cap" --cpu=30 pagesnoop report -i crowd.data
    rm crowd.data
}

@test "perf.data with too many tasks, mappings or cgroups is refused within 256 MiB" {
    require_tool python3
    for crowd in processes:400000 threads:900000 mappings:600000 long-names:36000 cgroups:36000; do
        report_crowd 1 "${crowd%:*}" "${crowd#*:}"
        assert_contains "$output" "take more than 128M"
    done
}

@test "perf.data may replace one process any number of times" {
    require_tool python3
    report_crowd 0 execs 900000
}

@test "perf.data that keeps forking a large table is read, unless the forks keep wiping it" {
    require_tool python3
    report_crowd 0 forks 120000
    report_crowd 1 wipes 120000
    assert_contains "$output" "past the limit of 2,000,000"
}
