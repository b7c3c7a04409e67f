#!/usr/bin/env bats
# The perf commands that the guide shows.

load common

setup_file() {
    launch TARGET "$KNOWN" two
}

teardown_file() {
    common_teardown
}

@test "the guide's perf commands run" {
    local commands command other=AMD
    [[ $SOURCE == pebs ]] || other=Intel
    mapfile -t commands < <(
        sed -nE "/\($other|from perf 6\.[2-9]/d; s/^\| \`((perf|--sort) [^\`]*)\`.*/\1/p" \
            "$SOURCE_DIR/docs/guide.md" |
            sed -E "s/^--sort/perf mem report &/; s/PID/$TARGET -- sleep 0.3/; s|COMMAND|$KNOWN two 8000|"
    )
    assert_between "${#commands[@]}" 8 100
    for command in "${commands[@]}"; do
        # The first makes the file that the reports are about.
        [[ $command == *record* ]] || cp memory.data perf.data
        # shellcheck disable=SC2086
        running $command >output 2>&1 || fail "$command failed:" "$(<output)"
        [[ -e memory.data ]] || cp perf.data memory.data
        [[ $command != *record* || $command == *call-graph* ]] ||
            pagesnoop report -i perf.data --format json | jq -e '.summary.addressed > 0'
    done
}
