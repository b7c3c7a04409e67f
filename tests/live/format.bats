#!/usr/bin/env bats
# Recordings that are old, newer, cut off, damaged or hostile; see support/recordings.py.

load ../helpers

setup_file() {
    python3 "$SOURCE_DIR/tests/support/recordings.py" "$BATS_FILE_TMPDIR"
}

setup() {
    common_setup
    DATA=$BATS_FILE_TMPDIR
}

# The sanitizers reserve terabytes of address space.
capped() {
    (
        [[ -n ${PAGESNOOP_SANITIZED-} ]] || ulimit -v $((256 * 1024))
        ulimit -t 1
        exec "$@"
    )
}

@test "every coding of a column reads as the manual says" {
    pagesnoop dump -i "$DATA/codings.data" --format csv >out
    assert_equal "$(csv_cell out address | xargs)" "0x40000001 0x40002001 0x40001001"
    assert_equal "$(csv_cell out period | xargs)" "20 10 24"
}

@test "a file cut anywhere opens and says that it is incomplete" {
    local size bytes
    size=$(wc -c <"$DATA/server.data")
    for bytes in 1 11 12 40 120 600 $((size - 200)) $((size - 1)); do
        head -c "$bytes" "$DATA/server.data" >cut.data
        run -0 pagesnoop report -i cut.data
        assert_contains "$output" "cut.data is incomplete"
        pagesnoop report -i cut.data --by function --format json | jq -e '.summary.complete == false'
    done
    pagesnoop report -i cut.data --format json | jq -e '.summary.samples == 1000'
}

@test "damage is reported with its offset, and the hint recovers what precedes it" {
    cp "$DATA/server.data" damaged.data
    printf 'xx' | dd of=damaged.data bs=1 seek=$(($(wc -c <damaged.data) - 5)) conv=notrunc
    run -1 --separate-stderr pagesnoop report -i damaged.data --format csv
    assert_equal "$output" ""
    # shellcheck disable=SC2154
    [[ $stderr =~ damaged\ chunk\ at\ offset\ ([0-9]+) ]]
    head -c "${BASH_REMATCH[1]}" damaged.data | pagesnoop report -i - --format json |
        jq -e '.summary.samples == 1000'
    run -1 --separate-stderr pagesnoop dump -i damaged.data --format csv --where function=lookup
    assert_equal "${#lines[@]}" 481
}

@test "unknown parts are skipped unless they must be understood" {
    pagesnoop report -i "$DATA/optional.data" --format json |
        jq -e '.summary | .samples == 1 and .complete'
    local file
    for file in "$DATA"/newer-*.data; do
        run -1 pagesnoop report -i "$file"
        assert_contains "$output" "from a newer pagesnoop"
    done
    run -1 pagesnoop report -i "$DATA/version-2.data"
    assert_contains "$output" "format version 2 is newer"
}

@test "a file that breaks a rule is refused" {
    local file
    for file in "$DATA"/bad-*.data; do
        run -1 capped pagesnoop report -i "$file"
        assert_contains "$output" "damaged chunk at offset"
    done
}

@test "a file past a limit is refused within a second and 256 MiB" {
    local file
    for file in "$DATA"/limit-*.data; do
        run -1 capped pagesnoop report -i "$file"
        [[ ${output#*"$file"} == *limit* ]] || fail "$output"
    done
}

# The recording is of workloads/demo.c. Later builds may append columns and fields, and no more.
@test "a version 1 recording gives the rows that it always has" {
    local golden=$FIXTURES/version-1 expected key columns
    for expected in "$golden"/*.csv; do
        key=$(basename "$expected" .csv)
        if [[ $key == dump ]]; then
            pagesnoop dump -i "$golden/demo.data" --format csv >out
        else
            pagesnoop report -i "$golden/demo.data" --format csv --by "${key#by-}" >out
        fi
        columns=$(awk -F, 'NR == 1 { print NF }' "$expected")
        cut -d, -f "1-$columns" out | diff "$expected" -
    done
    pagesnoop report -i "$golden/demo.data" --format json |
        jq -e --slurpfile expected "$golden/summary.json" '.summary | . == . * $expected[0]'
}

@test "a recording that stores its owners by number keeps them" {
    local golden=$FIXTURES/numbered-owners
    pagesnoop report -q -i "$golden/owners.data" --by owner --format csv | cut -d, -f 1-3 >out
    cut -d, -f 1-3 "$golden/by-owner.csv" | diff - out
    assert_contains "$(pagesnoop report -q -i "$golden/owners.data" --where owner=v8-heap)" "V8 heap"
}
