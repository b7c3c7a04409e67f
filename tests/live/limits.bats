#!/usr/bin/env bats
# What a recording can make its readers hold is bounded.

load ../helpers

crowd() {
    require_tool python3
    python3 -B "$SOURCE_DIR/tests/support/crowded_recording.py" "$@" >pagesnoop.data
}

# capped STATUS MEBIBYTES ARGUMENT...
capped() {
    local cap=$(($2 << 20))
    [[ -z ${PAGESNOOP_SANITIZED-} ]] || cap=unlimited # the sanitizer reserves terabytes
    run "-$1" prlimit --as="$cap" --cpu=30 pagesnoop "${@:3}"
}

@test "a small recording of too many blocks is refused, with the limit and a way round it" {
    crowd scattered 15000000
    capped 1 512 report --by-page-size
    assert_contains "$output" "past the limit of 5,000,000"
    assert_contains "$output" "--where"
    capped 1 1024 advise
    assert_contains "$output" "past the limit of 2,000,000"
    capped 0 64 report --where block=0x40000000 --format csv
    assert_contains "$output" "4096,base,1,"
}

@test "memory follows the mappings that are alive, and not all that were" {
    crowd churn 60000
    capped 0 40 report
    [[ $output =~ memfd\ \"buffer\"\ +234M\ +100.0% ]]
    capped 0 40 report --by mapping --limit 8
    assert_contains "$output" "59,992 more"
    capped 0 40 advise
    capped 0 40 diff pagesnoop.data pagesnoop.data
    capped 0 64 report --format html
}

@test "a page of deep stacks takes memory by their frames, and not by their inlined calls" {
    require_tool python3
    python3 -B "$SOURCE_DIR/tests/support/stack_recordings.py" deep >pagesnoop.data
    capped 0 64 report --format html -o page.html
    grep -q '"isPartial":true' page.html
}
