# shellcheck shell=bash
# Shared by every bats file: `load ../helpers`. Guests run this too, so it needs only bash, awk,
# coreutils, grep, jq and util-linux.

bats_require_minimum_version 1.5.0

SOURCE_DIR=$(cd "${BASH_SOURCE[0]%/*}/.." && pwd)
BUILD_DIR=${PAGESNOOP_BUILD:-$SOURCE_DIR/build-test}
export PAGESNOOP=$BUILD_DIR/pagesnoop
export WORKLOADS=$BUILD_DIR/tests/workloads
export FIXTURES=$SOURCE_DIR/tests/fixtures
export SHARED=$SOURCE_DIR/../shared
export PATH=$BUILD_DIR:$PATH
export LC_ALL=C.UTF-8
unset NO_COLOR PAGESNOOP_SYSROOT DEBUGINFOD_URLS

# A file that defines its own setup or teardown calls the common one from it.
setup() {
    common_setup
}

teardown() {
    common_teardown
}

common_setup() {
    cd "$BATS_TEST_TMPDIR" || return
}

common_teardown() {
    local pid
    for pid in "${STARTED_PIDS[@]}"; do
        kill -KILL "$pid" 2>/dev/null || true
        wait "$pid" 2>/dev/null || true
    done
    [[ -z ${USER_DIR-} ]] || rm -rf "$USER_DIR"
}

fail() {
    printf '%s\n' "$@" >&2
    return 1
}

# --- Processes ---

# start COMMAND...: runs it in the background until the test ends, and sets PID. It keeps the
# caller's standard streams, and SIGINT works on it.
start() {
    (
        trap - INT QUIT
        exec "$@"
    ) <&0 3>&- 4>&- &
    PID=$!
    STARTED_PIDS+=("$PID")
}

# finish PID: waits for a process of `start` to end, and sets status.
# shellcheck disable=SC2034
finish() {
    local index
    wait_until has_exited "$1"
    status=0
    wait "$1" || status=$?
    for index in "${!STARTED_PIDS[@]}"; do
        [[ ${STARTED_PIDS[index]} != "$1" ]] || unset 'STARTED_PIDS[index]'
    done
}

stop() {
    kill -KILL "$1"
    finish "$1" 2>/dev/null
}

has_exited() {
    local stat
    { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 0
    [[ ${stat##*) } == Z* ]]
}

# wait_until COMMAND...: repeats it until it succeeds, for at most WAIT_SECONDS (60).
wait_until() {
    local deadline=$((SECONDS + ${WAIT_SECONDS:-60}))
    until "$@"; do
        ((SECONDS < deadline)) || fail "timed out waiting for: $*" || return
        sleep 0.05
    done
}

# wait_for_line REGEX FILE
wait_for_line() {
    wait_until grep -Eqs -- "$1" "$2"
}

# record_for SECONDS PID [OPTION...]: records the process until it has had so much user time.
record_for() {
    pagesnoop record -q -p "$2" "${@:3}" -- "$WORKLOADS/await_cpu" "$1" "$2"
}

is_stopped() {
    local task
    for task in "/proc/$1/task"/*; do
        [[ $(<"$task/stat") == *") T "* ]] || return
    done
}

# suspend_process PID: returns once all its threads have stopped.
suspend_process() {
    kill -STOP "$1"
    wait_until is_stopped "$1"
}

# become_unprivileged [FILE...]: moves to a folder that anyone may write, with copies of pagesnoop
# and FILEs. Then `"${AS_USER[@]}" ./pagesnoop ...` runs as nobody if the tests run as root.
# shellcheck disable=SC2034,SC2120
become_unprivileged() {
    USER_DIR=$(mktemp -d /tmp/pagesnoop-user.XXXXXX)
    cp "$PAGESNOOP" "$@" "$USER_DIR"
    chmod -R a+rwX "$USER_DIR"
    cd "$USER_DIR" || return
    AS_USER=()
    ((EUID != 0)) || AS_USER=(setpriv --reuid=65534 --regid=65534 --clear-groups)
}

# --- Skips: .ci/expected-skips lists the reasons that CI accepts ---

in_guest() {
    [[ -n ${PAGESNOOP_GUEST-} ]]
}

require_root() {
    ((EUID == 0)) || skip "needs root"
}

require_tool() {
    local tool
    for tool; do
        command -v "$tool" >/dev/null || skip "needs $tool"
    done
}

require_x86() {
    [[ $HOSTTYPE == x86_64 ]] || skip "needs x86-64"
}

require_shared() {
    [[ -d $SHARED/captures ]] || skip "needs the public captures in ../shared"
}

require_thp() {
    grep -Eqs '\[(always|madvise)\]' /sys/kernel/mm/transparent_hugepage/enabled ||
        skip "needs transparent huge pages"
}

# has_hugetlb SIZE [PAGES]: whether that many pages (1) of a size such as 2M or 1G are free.
has_hugetlb() {
    local pool
    pool=/sys/kernel/mm/hugepages/hugepages-$(($(numfmt --from=iec "$1") / 1024))kB
    [[ -d $pool ]] && (($(<"$pool/free_hugepages") - $(<"$pool/resv_hugepages") >= ${2:-1}))
}

# Tests that run side by side take turns at the pools: the lock lasts as long as a test's processes.
require_hugetlb() {
    if [[ -z ${POOL_LOCK-} && -d /sys/kernel/mm/hugepages ]] && ! in_guest; then
        exec {POOL_LOCK}</sys/kernel/mm/hugepages
        flock -w 300 "$POOL_LOCK" || fail "another test keeps the hugetlb pools" || return
    fi
    has_hugetlb "$@" || skip "needs free $1 hugetlb pages"
}

# --- CSV ---

# csv_cell FILE COLUMN [KEY=VALUE...]: prints the column's cell in each row that matches, one a
# line. KEY~REGEX also selects. An unknown column is an error, and prints what no test expects.
csv_cell() {
    awk -f "$SOURCE_DIR/tests/support/csv.awk" -- "$@" || { echo "(unreadable)" && false; }
}

# csv_sum FILE COLUMN [KEY=VALUE...]: the sum of those cells; 0 if there are none. It has one
# decimal fewer than they do, or rounded shares could add up to over 100.
csv_sum() {
    local cells
    cells=$(csv_cell "$@") || return
    awk '{ sum += $1 } END { printf "%.15g\n", sprintf("%.3f", sum) }' <<<"$cells"
}

# csv_count FILE COLUMN [KEY=VALUE...]: how many rows match.
csv_count() {
    local cells
    cells=$(csv_cell "$@" && echo .) || return
    echo $(($(wc -l <<<"$cells") - 1))
}

# --- Assertions ---

# assert_equal ACTUAL EXPECTED
assert_equal() {
    [[ $1 == "$2" ]] || fail "expected: $2" "     got: $1"
}

# assert_contains TEXT PART
assert_contains() {
    [[ $1 == *"$2"* ]] || fail "expected to find: $2" "in: $1"
}

# assert_lacks TEXT PART: an empty text fails, since that is what a command leaves when it fails.
assert_lacks() {
    [[ -n $1 ]] || fail "no text in which to look for: $2" || return
    [[ $1 != *"$2"* ]] || fail "did not expect: $2" "in: $1"
}

# assert_between VALUE LOW HIGH: inclusive; an empty or non-numeric value fails.
assert_between() {
    local number
    for number in "$1" "$2" "$3"; do
        [[ $number =~ ^-?[0-9.]+(e[-+]?[0-9]+)?$ ]] || fail "not a number: '$number'" || return
    done
    awk -v value="$1" -v low="$2" -v high="$3" 'BEGIN { exit !(value >= low && value <= high) }' ||
        fail "expected between $2 and $3, got $1"
}

# assert_near VALUE EXPECTED TOLERANCE
assert_near() {
    local bounds
    [[ -n $2 ]] || fail "no expected value" || return
    bounds=$(awk -v mid="$2" -v by="$3" 'BEGIN { printf "%.15g %.15g", mid - by, mid + by }')
    assert_between "$1" "${bounds% *}" "${bounds#* }"
}
