# shellcheck shell=bash
# For the tests of names, which run tests/workloads/globals.c in many guises.

GLOBALS_SOURCE=$SOURCE_DIR/tests/workloads/globals.c

# build_globals OUTPUT [FLAG...]
build_globals() {
    "${COMPILER:-cc}" -O2 -g -Wl,--build-id "$GLOBALS_SOURCE" -o "$@"
}

# Its debug information is too large for the lines to be stored unasked.
build_large_globals() {
    build_globals "$1"
    head -c 5M /dev/zero >padding
    objcopy --add-section .debug_padding=padding "$1"
}

build_id_of() {
    readelf --notes "$1" | awk '/Build ID/ { print $3 }'
}

# report_by KEYS [OPTION...]: writes pagesnoop.data's report to rows.csv.
report_by() {
    pagesnoop report --format csv --by "$@" >rows.csv
}

# has_row KEY VALUE: whether the recording, which may be unfinished, has such a row.
has_row() {
    report_by "$1" 2>/dev/null && (($(csv_count rows.csv samples "$1=$2") > 0))
}

# release_once KEY VALUE: lets a workload that waits for the file `release` end, once the recorder
# in PID has that row, and expects the recorder to succeed.
# shellcheck disable=SC2154
release_once() {
    wait_until has_row "$1" "$2"
    touch release
    finish "$PID"
    assert_equal "$status" 0
}

faulting_line() {
    echo "globals.c:$(grep -n 'the line that faults' "$GLOBALS_SOURCE" | cut -d: -f1)"
}

# assert_faults_named [OBJECT_REGEX]: every first touch of `globals 0` has its variable and function.
assert_faults_named() {
    local variable
    report_by variable,function,object
    for variable in hash_table row_cache free_list; do
        assert_equal "$(csv_sum rows.csv samples variable=$variable function=touch_pages \
            "object~${1:-.}")" 4096
    done
    assert_equal "$(csv_sum rows.csv samples variable=initialised function=touch_pages \
        "object~${1:-.}")" 64
}

assert_faults_have_lines() {
    report_by line --where variable=hash_table
    assert_equal "$(csv_cell rows.csv line)" "$(faulting_line)"
}

# assert_shares KEY...: by each key, the shares are within 3 points of those in the file `answers`.
assert_shares() {
    local key variable function line percent
    assert_equal "$(wc -l <answers)" 3
    for key; do
        report_by "$key"
        # shellcheck disable=SC2034
        while read -r variable function line percent; do
            assert_near "$(csv_sum rows.csv percent "$key=${!key}")" "$percent" 3
        done <answers
    done
}

require_namespaces() {
    require_root
    unshare --mount --pid --fork true 2>/dev/null || skip "needs mount and pid namespaces"
}
