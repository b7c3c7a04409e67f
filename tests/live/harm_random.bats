#!/usr/bin/env bats
# Random targets under a limit, against trial and promote, with a signal at a random time. The
# counted guests run it too, on two nodes. HARM_SEEDS="1 200" chooses other seeds, and HARM_JOBS how
# many run at a time.
# shellcheck disable=SC2030,SC2031

load ../helpers
load ../advice
load ../harm

setup() {
    common_setup
    require_x86
    require_madvise_mode
    require_root
    limit_memory "$MIB" # or skip
}

teardown() {
    harm_teardown
}

# pick WORD...: sets PICKED.
pick() {
    local words=("$@")
    PICKED=${words[RANDOM % $#]}
}

# The limit leaves from 10M to 25M above the target's peak, which its first burst shows: a quarter
# more pages, and a child's copy of them all.
start_random_target() {
    pick 1 2 2
    local every=$PICKED peak=$((24 * 5 / 2 / PICKED + 2))
    limit_memory $(((peak + 10 + RANDOM % 16) * MIB))
    pick plain plain plain plain plain plain interleaved zeros
    [[ $PICKED != interleaved || -d /sys/devices/system/node/node1 ]] || PICKED=plain
    start_delicate -m 24 -e "$every" -k "$PICKED" -b $((peak - 24 / every)) -r "$1"
}

# A signal comes soon after the first change, unless the command ends without one.
run_with_signal() {
    local deadline pause=0.1
    # On a guest's one slow CPU, frequent looks would starve the target.
    ! in_guest || pause=1.5
    start "$@" >said 2>&1
    until has_exited "$PID" || grep -qs 'AnonHugePages: *[1-9]' "/proc/$TARGET/smaps_rollup"; do
        sleep "$pause"
    done
    sleep "0.$((RANDOM % 10))"
    pick INT TERM HUP QUIT USR1 SEGV KILL KILL
    kill -"$PICKED" "$PID" 2>/dev/null || true
    finish "$PID" 2>/dev/null
    deadline=$((SECONDS + 60))
    while grep -qs "^[0-9]*: FLOCK.*:$LOCK_INODE " /proc/locks; do
        ((SECONDS < deadline)) || fail "the guardian does not end"
        sleep "$pause"
    done
}

# The bytes by which the output says that the target may have grown.
admitted_growth() {
    local size
    size=$(sed -n 's/.*may grow by up to //p' said)
    if grep -q "could not be put back" said || { grep -q "not as it was" said && grep -q forked printed; }; then
        size=1G
    fi
    numfmt --from=iec "${size:-0}"
}

run_seed() {
    RANDOM=$1
    mkdir "$1" && cd "$1" || return
    trap harm_teardown EXIT
    start_random_target "$1"
    exec {held}<"/proc/$TARGET/personality"
    LOCK_INODE=$(stat -L -c %i "/proc/self/fd/$held")
    local command word expected actual
    pick trial trial trial promote
    command=(pagesnoop "$PICKED" -p "$TARGET" -F "$(in_guest && echo 1000 || echo 4000)")
    [[ $PICKED == trial ]] && command+=(--duration 4) || command+=(--duration 0.6)
    ((RANDOM % 5 == 0)) || command+=(--max-extra 1G)
    run_with_signal "${command[@]}"
    # One that has ended by itself measured its size while the work was going on.
    local lived=1
    ! grep -q '^exits' printed || lived=''
    kill -TERM "$TARGET" 2>/dev/null || true
    finish "$TARGET"
    read -r word expected actual < <(tail -n 1 printed)
    echo "# seed $1: ${command[1]}, $PICKED, $((actual - expected)) bytes off:" \
        "$(grep -Eo -m 1 'Promoted|back on base|could not be put|not as it was|may grow|error: .{40}' said | head -n 1)"
    assert_equal "$status $word" "0 intact"
    grep -qsx 'oom_kill 0' "$LIMIT_CGROUP"/inner/memory.oom_control "$LIMIT_CGROUP"/memory.events
    [[ $lived ]] || return 0
    assert_between "$actual" $((expected * 99 / 100)) $((expected * 101 / 100 + $(admitted_growth))) ||
        fail "$(cat said printed)"
}

# bats test_tags=accuracy
@test "random targets come to no harm, whenever a signal comes" {
    ulimit -c 0
    local seed job failed=0 jobs=()
    # shellcheck disable=SC2086
    for seed in $(seq ${HARM_SEEDS-1 3}); do
        run_seed "$seed" >&3 2>&1 &
        jobs+=($!)
        ((${#jobs[@]} < ${HARM_JOBS-1})) && continue
        wait "${jobs[0]}" || failed=1
        jobs=("${jobs[@]:1}")
    done
    for job in "${jobs[@]}"; do
        wait "$job" || failed=1
    done
    ((!failed))
    grep -Eq 'Promoted|back on base|not as it was' ./*/said || fail "no run changed anything"
}
