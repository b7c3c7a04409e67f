#!/usr/bin/env bats
# --code: the pages of a program's text.

load ../helpers
load ../advice
load ../names

ALIGNED=-Wl,-z,max-page-size=2097152

setup_file() {
    cc -O2 -D_GNU_SOURCE "$SOURCE_DIR/tests/workloads/large_text.c" -c -o "$BATS_FILE_TMPDIR/text.o"
    cc "$BATS_FILE_TMPDIR/text.o" "$ALIGNED" -o "$BATS_FILE_TMPDIR/aligned"
}

setup() {
    common_setup
    require_x86
    require_thp
}

require_huge_text() {
    TMPDIR=$PWD pagesnoop doctor --format csv >doctor.csv || true
    [[ $(csv_cell doctor.csv status check=huge-text) == ok ]] ||
        skip "needs a kernel and file system with huge pages for text"
}

# The page cache of a file that was just written may be huge already.
install_cold() {
    cp "$1" "$2"
    sync "$2"
    dd if="$2" iflag=nocache count=0 status=none
}

# advise_on COMMAND...: leaves the blocks that it printed in `hot`, and the advice in rows.csv.
advise_on() {
    pagesnoop record -q -s timer -F 5000 -- "$@" "${RUN_FOR:-0.6}" >hot
    pagesnoop advise --code --format csv >rows.csv
}

assert_reason() {
    assert_between "$(csv_sum rows.csv percent "reason~$1")" 60 100
    assert_contains "$(csv_cell rows.csv fix "reason~$1")" "$2"
}

# bats test_tags=accuracy
@test "the hot blocks of 32M of text are named, and the overview tells of them" {
    install_cold "$BATS_FILE_TMPDIR/aligned" program
    advise_on ./program
    mapfile -t hot <hot
    assert_equal "$(csv_cell rows.csv start | sort | xargs)" "${hot[0]} ${hot[1]}"
    assert_equal "$(csv_sum rows.csv bytes)" $((6 << 20))
    run -0 pagesnoop report
    assert_contains "$output" "Code: 0% of the time on huge pages, over at least"

    report_by block,function,page-size --code
    for block in "${hot[@]}"; do
        assert_between "$(csv_cell rows.csv percent "block=$block" function=much_text page_size=4096)" 20 40
    done
    pagesnoop dump --code --format csv >rows.csv
    assert_between "$(csv_count rows.csv ip)" 1000 1e6
    assert_equal "$(csv_cell rows.csv address)" "$(csv_cell rows.csv ip)"

    mv pagesnoop.data large.data
    RUN_FOR=2 advise_on ./program --small
    assert_equal "$(csv_count rows.csv start)" 0
    run -0 pagesnoop advise --code
    assert_contains "$output" "Nothing to gain here."
    run -0 pagesnoop report
    assert_lacks "$output" "Code:"
    pagesnoop diff --code large.data pagesnoop.data --by function --format csv >rows.csv
    assert_between "$(csv_cell rows.csv percent_before function=much_text)" 60 100
}

@test "text whose address and offset are not aligned alike gets the linker's flags" {
    cc "$BATS_FILE_TMPDIR/text.o" -no-pie -Wl,-Ttext-segment=0x500000 -o linked
    install_cold linked program
    advise_on ./program
    assert_reason unaligned max-page-size=2097152
}

@test "libraries that are each smaller than a huge page are told to become one" {
    cc -O2 -D_GNU_SOURCE -DBLOCK_SHIFT=16 "$SOURCE_DIR/tests/workloads/large_text.c" -o program
    advise_on ./program --all
    assert_reason small-segment statically
}

# Asks cachestat(2) whether none of the file's cached pages is dirty.
is_written_back() {
    python3 -c 'import ctypes, os, sys
words = ctypes.c_uint64 * 5
counts = words()
failed = ctypes.CDLL(None).syscall(451, os.open(sys.argv[1], os.O_RDONLY), words(), counts, 0)
sys.exit(bool(failed or counts[1]))' "$1"
}

@test "text that is not written back says so" {
    require_huge_text
    dd if="$BATS_FILE_TMPDIR/aligned" of=program bs=4096 status=none
    chmod +x program
    advise_on ./program
    if is_written_back program; then
        skip "needs a second in which nothing on the machine syncs the disk"
    fi
    assert_reason not-written-back "sync $PWD/program"
}

@test "a writer is blamed exactly where the kernel refuses because of it" {
    require_root
    require_huge_text
    install_cold "$BATS_FILE_TMPDIR/aligned" program
    # Only the loader runs a file that is open for writing.
    local loader
    loader=$(readelf -l program | sed -n 's/.*interpreter: \(.*\)]/\1/p')
    start "$loader" ./program 100 >hot 7>>program
    wait_for_line 0x hot
    pagesnoop promote -q --code -p "$PID" --budget 6M --duration 1 -F 10000 --format csv >rows.csv
    if (($(csv_count rows.csv start result=promoted))); then
        assert_equal "$(csv_count rows.csv start reason~open-for-writing)" 0
    else
        assert_reason open-for-writing "fuser -v $PWD/program"
    fi
}

@test "text on a file system without huge pages says so" {
    require_root
    mkdir plain
    # shellcheck disable=SC2016
    unshare -m sh -ec 'mount -t ramfs none plain; cp "$0" plain/program
        pagesnoop record -q -s timer -F 5000 -- plain/program 0.6' "$BATS_FILE_TMPDIR/aligned"
    pagesnoop advise --code --format csv >rows.csv
    assert_reason text-unsupported huge=within_size
}

@test "trial switches a file's text and puts it back" {
    require_root
    require_huge_text
    install_cold "$BATS_FILE_TMPDIR/aligned" program
    start ./program 100 >hot
    wait_for_line 0x hot
    pagesnoop trial -q --code -p "$PID" --budget 6M --duration 2 --format csv >rows.csv
    assert_between "$(csv_cell rows.csv huge_percent)" 60 100
    pagesnoop top -q --code -p "$PID" -b -n 1 -d 0.3 --by page-size --format csv >rows.csv
    assert_equal "$(csv_cell rows.csv page_size | sort -u)" 4096

    run -2 pagesnoop trial --code -- true
    assert_contains "$output" "--code is for a running process"
}

@test "generated code is promoted like any memory" {
    require_root
    require_madvise_mode
    start "$BATS_FILE_TMPDIR/aligned" --copy 100 >hot
    wait_for_line 0x hot
    run -0 pagesnoop promote --code -p "$PID" --budget 6M --duration 1 -F 10000
    assert_contains "$output" "Promoted 6M"
    assert_lacks "$output" "page cache"
}

node_huge_percent() {
    record_for 0.7 "$PID" -s timer -F 3000
    report_by object --code
    csv_cell rows.csv huge_percent "object=$PWD/node"
}

# bats test_tags=accuracy
@test "Node's own code goes onto huge pages and keeps its names" {
    require_root
    require_tool node
    require_huge_text
    install_cold "$(readlink -f "$(command -v node)")" node
    (($(stat -c %s node) > 20 << 20)) || skip "needs a Node that is not a shared library"
    start ./node "$FIXTURES/busy_compiler.js" >log
    wait_for_line ready log
    assert_between "$(node_huge_percent)" 0 20
    run -0 pagesnoop promote --code -p "$PID" --budget 32M --duration 1 -F 8000
    assert_contains "$output" "every process that uses the same file"
    assert_between "$(node_huge_percent)" 70 100
    report_by function --code --where "object=$PWD/node"
    assert_between "$(csv_sum rows.csv percent 'function~v8::|^Builtins_')" 50 100

    start node --use-largepages=on "$FIXTURES/busy_compiler.js" >log2
    wait_for_line ready log2
    record_for 0.5 "$PID" -s timer
    report_by function --code --where backing=anon
    assert_between "$(csv_sum rows.csv percent 'function~v8::|^Builtins_')" 50 100
}

@test "a recording of the first release has no page sizes of code, and says so" {
    run -0 pagesnoop report --code -i "$FIXTURES/version-1/demo.data" --format csv
    assert_contains "$output" "it holds no page sizes of code"
    pagesnoop report --code -i "$FIXTURES/version-1/demo.data" --format csv >rows.csv
    assert_equal "$(csv_cell rows.csv percent page_size=)" 100.0
}
