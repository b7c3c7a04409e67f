# shellcheck shell=bash
# Known-answer runs of the timer source, for its tests and its accuracy figures. Load helpers.bash
# first. Everything is written to the current folder.

# shellcheck disable=SC2034
PATTERNS=(pointers indices reads store-runs updates stream search memcpy)

# build_workload NAME COMPILER FLAGS...: builds tests/workloads/NAME.c into ./NAME.
build_workload() {
    "${@:2}" -D_GNU_SOURCE -o "$1" "$SOURCE_DIR/tests/workloads/$1.c" -lm
}

# Warnings about lost addresses are expected here, and shown only with an error.
report_json() {
    pagesnoop report --format json "$@" 2>warnings || fail "$(<warnings)"
}

# record_regions WORKLOAD ARGUMENTS...: records the timed part of a timed_regions.h workload into
# pagesnoop.data. Leaves its own figures in truth.csv, and the report by mapping in mappings.json.
record_regions() {
    rm -f go results progress
    mkfifo go results
    # shellcheck disable=SC2016
    start bash -c 'exec "$@" <>go 1<>results 2>progress' - "$@"
    wait_for_line . progress
    assert_equal "$(<progress)" ready
    # The command starts once sampling has, and ends when the workload has printed its figures.
    pagesnoop record -q -s timer -F 3999 -p "$PID" -- sh -c '{ echo >go; cat; } <results >truth.csv'
    stop "$PID"
    report_json --by pid,mapping >mappings.json
}

# share_of REPORT.json CONDITION: the percentage of all samples in the rows that meet a jq condition.
share_of() {
    jq "100 * ([.rows[] | select($2) | .samples] | add // 0) / .summary.samples" "$1"
}

# sampled_share NAME, true_share NAME: for one region of record_regions.
sampled_share() {
    share_of mappings.json ".start == \"$(csv_cell truth.csv start "name=$1")\""
}

true_share() {
    csv_cell truth.csv percent "name=$1"
}

# addressed_share: the percentage of the accesses in pagesnoop.data that have an address.
addressed_share() {
    report_json | jq '.summary | 100 * .addressed / (.samples - .unaddressed.no_access)'
}

# containers_command LANGUAGE: builds that containers program, and sets COMMAND to run it.
containers_command() {
    local source=$FIXTURES/timer/containers
    COMMAND=("./containers-$1")
    case $1 in
    c++-*) g++ "${1#c++}" -o "${COMMAND[0]}" "$source.cc" ;;
    rust) rustc -O -o "${COMMAND[0]}" "$source.rs" ;;
    go) GOCACHE=$PWD/go-cache go build -o "${COMMAND[0]}" "$source.go" ;;
    java-*)
        javac -d . "$FIXTURES/timer/Containers.java"
        COMMAND=(java "-XX:+Use${1#java-}" -XX:-UsePerfData -Xmx1g Containers)
        ;;
    node) COMMAND=(node "$source.js") ;;
    python) COMMAND=(python3 "$source.py") ;;
    esac
}

# record_when_ready SECONDS COMMAND...: records a program once it has printed "ready" to ./output.
record_when_ready() {
    rm -f output
    start "${@:2}" >output
    wait_for_line '^ready$' output
    record_for "$1" "$PID" -s timer -F 3999
    stop "$PID"
}

# record_java_map SECONDS scaled|unscaled: records MapLookups.java. Sets TABLE_RANGE.
record_java_map() {
    [[ -e MapLookups.class ]] ||
        javac -XDignore.symbol.file -d . "$FIXTURES/timer/MapLookups.java" || return
    # Pointers are scaled if the heap reaches past 4 GiB.
    local heap=1g shift=0
    [[ $2 == unscaled ]] || heap=6g shift=3
    record_when_ready "$1" java -XX:+UnlockExperimentalVMOptions -XX:+UseEpsilonGC -Xlog:disable \
        -XX:-UsePerfData -Xmx$heap -cp . MapLookups $shift
    TABLE_RANGE=$(sed -n 's/^table //p' output)
}

# range_share START-END: the percentage of the samples in pagesnoop.data with an address there.
range_share() {
    report_json --range "$1" >range.json
    share_of range.json true
}
