# shellcheck shell=bash
# For tests of what capture records: `load ../capture` after `load ../helpers`. The workloads name
# their memory in the file `regions`.

# in_region LABEL KEYS: writes rows.csv, the report of that region alone.
in_region() {
    local label start end
    while read -r label start end; do
        [[ $label != "$1" ]] || break
    done <regions
    [[ $label == "$1" ]] || fail "the workload named no region $1" || return
    pagesnoop report -q --range "$start-$end" --by "$2" --format csv >rows.csv
}

# samples [KEY=VALUE...]: of the matching rows in rows.csv.
samples() {
    csv_sum rows.csv samples "$@"
}

# assert_all LEAST KEY=VALUE...: rows.csv has at least that many samples, and all match.
assert_all() {
    local total
    total=$(samples)
    ((total >= $1)) || fail "only $total samples" "$(<rows.csv)" || return
    [[ $(samples "${@:2}") == "$total" ]] || fail "not all are ${*:2}" "$(<rows.csv)"
}

# assert_size_never_wrong LEAST SIZE KIND: at least that many samples have it, and none another.
assert_size_never_wrong() {
    local right
    right=$(samples "page_size=$2" "page_kind=$3")
    ((right >= $1 && right + $(samples page_size=) == $(samples))) ||
        fail "expected $1 or more of $2 $3, and no other size" "$(<rows.csv)"
}

summary() {
    pagesnoop report -q --format json | jq -r ".summary.$1"
}

# start_waiting COMMAND...: starts a workload that waits for a line in the FIFO `gate`. Sets TARGET.
start_waiting() {
    mkfifo gate
    start "$@" <>gate >regions
    TARGET=$PID
    wait_for_line '^ready' regions
}

# start_recorder OPTION...: returns once it is sampling. Sets RECORDER.
# shellcheck disable=SC2034
start_recorder() {
    rm -f pagesnoop.data
    start pagesnoop record "$@" 2>recorder.log
    RECORDER=$PID
    wait_until started_or_failed
    [[ -e pagesnoop.data ]] || fail "$(<recorder.log)"
}

started_or_failed() {
    [[ -e pagesnoop.data ]] || has_exited "$RECORDER"
}

# shellcheck disable=SC2154
finish_recorder() {
    finish "$RECORDER"
    ((status == 0)) || fail "the recorder ended with $status" "$(<recorder.log)"
}

# record_released OPTION...: records the waiting workload from its release to its exit.
record_released() {
    start_recorder "$@"
    echo >gate
    finish_recorder
    finish "$TARGET"
}

# Sets CGROUP_MOUNT to the hierarchy that perf events follow.
find_cgroup_mount() {
    CGROUP_MOUNT=$(awk '$3 == "cgroup" && $4 ~ /perf_event/ { v1 = $2 } $3 == "cgroup2" { v2 = $2 }
        END { print v1 ? v1 : v2 }' /proc/mounts)
}

# make_cgroups PATH...: makes them below a new one, whose path below the mount it puts in TOP.
make_cgroups() {
    local path
    find_cgroup_mount
    TOP=/pagesnoop-test-$$-$RANDOM
    mkdir "${CGROUP_MOUNT:-/nonexistent}$TOP" || skip "needs a writable cgroup hierarchy"
    for path; do
        mkdir -p "$CGROUP_MOUNT$TOP/$path"
    done
}

remove_cgroup_tree() {
    local child
    for child in "$1"/*/; do
        [[ ! -d $child ]] || remove_cgroup_tree "${child%/}"
    done
    rmdir "$1"
}

remove_cgroups() {
    [[ -z ${TOP-} || ! -d $CGROUP_MOUNT$TOP ]] || wait_until remove_cgroup_tree "$CGROUP_MOUNT$TOP"
}

# in_cgroup PATH COMMAND...: runs it in that cgroup below TOP.
in_cgroup() (
    echo 0 >"$CGROUP_MOUNT$TOP/$1/cgroup.procs"
    exec "${@:2}"
)

# tenant_faults OPTION...: writes rows.csv, the faults in the tenants' own memory.
tenant_faults() {
    pagesnoop report -q --range 0x2000000000-0x3000000000 --format csv "$@" >rows.csv
}

require_unprivileged_perf() {
    (($(</proc/sys/kernel/perf_event_paranoid) <= 2)) || skip "needs perf_event_paranoid of 2 or less"
}
