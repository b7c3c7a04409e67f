#!/usr/bin/env bats
# The commands that act on samples, from start to end.

load common

@test "advise, trial and promote work on the last CPU, an E-core where there are any" {
    launch TARGET taskset -c 1 "$KNOWN" two
    local base end its_range
    base=$(sed -E 's/.*base=([^ ]*).*/\1/' "$BATS_FILE_TMPDIR/TARGET")
    printf -v end %#x $((base + (32 << 20)))
    its_range=".action == \"promote\" and .start >= \"$base\" and .end <= \"$end\""

    running pagesnoop advise -q -p "$TARGET" --duration 2 --format json >advice.json
    assert_json advice.json ".summary.verdict == \"promote\" and
        (.rows[0] | $its_range and .reason == \"not-advised\")"

    running pagesnoop trial -q -p "$TARGET" --budget 64M --duration 5 --format csv >trial.csv
    # Emulated time tells nothing of the gain, only that there is a verdict.
    assert_equal "$(csv_cell trial.csv measure 'verdict~^(faster|slower|same|unclear)$')" instructions
    assert_between "$(csv_cell trial.csv huge_percent)" 95 100

    running pagesnoop promote -q -p "$TARGET" --budget 64M --duration 2 --format json >done.json
    assert_json done.json ".summary.huge_percent_after > 90 and (.rows[0] | $its_range)"
}

@test "too low a rate is named as the cause of too few samples" {
    launch TARGET "$KNOWN" two
    run running pagesnoop advise -p "$TARGET" --duration 1.2 -F 2
    assert_contains "$output" "(-F)"
    assert_lacks "$output" "hardly ran"
}

@test "doctor's self-test finds the hardware's shares and page sizes right" {
    # The timer's part fails under emulation.
    pagesnoop doctor --selftest --format csv >doctor.csv || true
    assert_equal "$(csv_cell doctor.csv status "check~^selftest/$SOURCE/" | xargs)" \
        "passed passed passed"
}
