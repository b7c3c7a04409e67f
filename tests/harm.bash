# shellcheck shell=bash
# shellcheck disable=SC2154
# For the tests that trial and promote do no harm: `load ../harm`, after the helpers and advice.

# An emulator takes samples only in a long instruction.
start_delicate() {
    start_ready "${LIMITED[@]}" "$WORKLOADS/delicate" ${PAGESNOOP_GUEST:+-s} "$@"
    TARGET=$PID
}

# limit_memory BYTES [NAME]: start_delicate then runs its target in a new cgroup, below one with that
# limit. Sets LIMIT_CGROUP to the latter.
limit_memory() {
    local own file=memory.max
    own=$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup)
    if [[ $own && -w /sys/fs/cgroup/memory$own ]]; then
        LIMIT_CGROUP=/sys/fs/cgroup/memory$own/pagesnoop-test-$BASHPID
        file=memory.limit_in_bytes
    else
        ! in_guest || echo +memory >/sys/fs/cgroup/cgroup.subtree_control
        grep -qsw memory /sys/fs/cgroup/cgroup.subtree_control || skip "needs the memory controller"
        LIMIT_CGROUP=/sys/fs/cgroup/pagesnoop-test-$BASHPID
    fi
    mkdir -p "$LIMIT_CGROUP/inner"
    echo "$1" >"$LIMIT_CGROUP/${2-$file}"
    # shellcheck disable=SC2016
    LIMITED=(bash -c 'echo $$ >"$0/inner/cgroup.procs" && exec "$@"' "$LIMIT_CGROUP")
}

harm_teardown() {
    common_teardown
    [[ -z ${LIMIT_CGROUP-} ]] || wait_until rmdir "$LIMIT_CGROUP/inner" 2>/dev/null
    [[ -z ${LIMIT_CGROUP-} ]] || rmdir "$LIMIT_CGROUP"
}

# The private memory that the cgroup is charged for, by its own count.
charged_bytes() {
    awk '$1 == "anon" || $1 == "total_rss" { print $2 }' "$LIMIT_CGROUP/memory.stat"
}

huge_bytes() {
    smaps_bytes "$TARGET" AnonHugePages
}

is_huge() {
    (($(huge_bytes) > 0))
}

# A short trial that counts the target's CPU time as its work. Start it as "${TRIAL[@]}".
prepare_trial() {
    TRIAL=(pagesnoop trial -p "$TARGET" --duration 2 --progress "cut -d ' ' -f 1 /proc/$TARGET/schedstat")
    # There, a command is too slow to count with.
    ! in_guest || TRIAL=(pagesnoop trial -p "$TARGET" --duration 2 -F 1000)
}

try() {
    prepare_trial
    "${TRIAL[@]}" "$@"
}

# An emulator is too slow for a fast timer.
promote() {
    local pace=(-F 4000 --duration 0.7)
    ! in_guest || pace=(-F 1000 --duration 1)
    pagesnoop promote -q -p "$TARGET" "${pace[@]}" "$@"
}

# Ends the target, which must have read no wrong byte and be within 1% of its own size.
assert_unharmed() {
    local word expected actual
    kill -TERM "$TARGET"
    finish "$TARGET"
    read -r word expected actual < <(tail -n 1 printed)
    assert_equal "$word" intact
    assert_near "$actual" "$expected" $((expected / 100))
}

# refuses PHRASE [OPTION...]: a trial says so, and changes nothing.
refuses() {
    run -1 try "${@:2}"
    assert_contains "$output" "$1"
    assert_contains "$output" "nothing was changed"
    assert_equal "$(huge_bytes)" 0
}

# Only Linux 6.12 and later give a filled hole back. That came with this setting.
require_split_to_free_zeros() {
    [[ -e $THP/shrink_underused ]] || skip "needs a kernel whose splits give back pages of zeros"
}
