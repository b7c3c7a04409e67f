#!/usr/bin/env bats
# Names and lines from what stripping leaves, and from debug files that are found in other ways.

load ../helpers
load ../names

record_faults() {
    pagesnoop record -q -s faults -- ./globals 0 >/dev/null
}

split_debug_file() {
    objcopy --only-keep-debug globals globals.debug
    strip globals
}

@test "functions come from .gnu_debugdata" {
    require_tool xz
    build_globals globals
    split_debug_file
    strip --strip-debug globals.debug
    xz globals.debug
    objcopy --add-section .gnu_debugdata=globals.debug.xz globals
    record_faults
    report_by function
    assert_between "$(csv_cell rows.csv samples function=touch_pages)" 12288 13000
}

@test "a debug link without a build id is followed only if its checksum fits" {
    build_globals globals -Wl,--build-id=none
    split_debug_file
    objcopy --add-gnu-debuglink=globals.debug globals
    record_faults
    assert_faults_named
    assert_faults_have_lines
    echo >>globals.debug
    record_faults
    report_by function
    assert_equal "$(csv_count rows.csv samples function=touch_pages)" 0
}

@test "types that dwz moved to a shared file are found, and a missing file is named" {
    require_tool dwz
    build_globals globals
    cp globals other
    dwz -m "$PWD/shared.debug" globals other
    record_faults
    assert_faults_have_lines
    assert_between "$(pagesnoop report --by type --format json | jq .summary.typed_percent)" 95 100
    rm shared.debug
    record_faults
    assert_faults_have_lines
    run -0 pagesnoop report --by type
    assert_contains "$output" "dwz moved part"
}

@test "debug sections in zstd are read" {
    build_globals globals
    objcopy --compress-debug-sections=zstd globals || skip "needs an objcopy with zstd"
    record_faults
    assert_faults_have_lines
}

@test "a report asks the server of DEBUGINFOD_URLS, and the recorder does not" {
    /sbin/ldconfig -p | grep -q libdebuginfod || skip "needs libdebuginfod"
    build_globals globals
    split_debug_file
    install -D globals.debug "served/buildid/$(build_id_of globals)/debuginfo"
    rm globals.debug
    start python3 -u -m http.server --bind 127.0.0.1 --directory served 0 >server 2>requests
    wait_until grep -q 'port [0-9]' server
    local url
    url=$(grep -o 'http://127.0.0.1:[0-9]*' server)
    export DEBUGINFOD_CACHE_PATH=$PWD/cache no_proxy=127.0.0.1
    DEBUGINFOD_URLS=$url record_faults
    report_by line
    assert_equal "$(grep -c GET requests)" 0
    DEBUGINFOD_URLS=$url report_by line
    assert_between "$(csv_cell rows.csv samples "line=$(faulting_line)")" 12288 13000
}
