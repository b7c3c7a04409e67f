# shellcheck shell=bash
# For guests with a modelled PMU. Every program costs a tenth of a second there, so the tests run few.

load ../helpers

export KNOWN=$WORKLOADS/x86_known_accesses
[[ ${PAGESNOOP_PMU-} == zen* ]] && SOURCE=ibs || SOURCE=pebs

# launch NAME COMMAND...: starts a workload, stops it once it is ready, and exports its pid as NAME.
launch() {
    start "${@:2}" >"$BATS_FILE_TMPDIR/$1"
    wait_for_line ready "$BATS_FILE_TMPDIR/$1"
    kill -STOP "$PID"
    export "$1=$PID"
    export LAUNCHED="${LAUNCHED-} $PID"
}

# running COMMAND...: the launched workloads run only meanwhile, and leave the CPUs to the tests.
# shellcheck disable=SC2086
running() {
    local status=0
    kill -CONT $LAUNCHED
    "$@" || status=$?
    kill -STOP $LAUNCHED
    return "$status"
}

# assert_json FILE JQ-CONDITION: the file must also come from the hardware. share(ROWS) is the
# percentage of the rows that match, share(ROWS; AMONG) that within others, and seen(KEY) a sorted
# list of values.
assert_json() {
    jq -e --arg source "$SOURCE" '
        def share(rows): [.rows[] | select(rows) | .percent] | add // 0;
        def share(rows; among): 100 * share(rows and among) / share(among);
        def near($wanted): (. - $wanted | fabs) <= 3;
        def seen(key): [.rows[] | key] | unique;
        .summary.source == $source and ('"$2"')' "$1" >/dev/null ||
        fail "not true: $2" "$(jq -c '.rows[:20][], .summary' "$1")"
}

# assert_report KEYS JQ-CONDITION [ARGUMENT...]
assert_report() {
    pagesnoop report --by "$1" --format json "${@:3}" >report.json
    assert_json report.json "$2"
}
