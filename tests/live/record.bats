#!/usr/bin/env bats
# The record command: how it ends, its files, its errors, and what it leaves of its target.
# shellcheck disable=SC2030,SC2031,SC2016,SC2154

load ../helpers
load ../capture

assert_no_files() {
    assert_equal "$(find . -mindepth 1 -name '*pagesnoop.data*')" ""
}

@test "a command's status is passed on" {
    run -0 pagesnoop record -- true
    run -7 pagesnoop record -- sh -c 'exit 7'
    run -139 pagesnoop record -- sh -c 'ulimit -c 0; kill -SEGV $$'
    run -7 bash -c 'trap "" CHLD; exec pagesnoop record -- sh -c "exit 7"'
}

@test "a command that cannot run gives 127 or 126, and leaves the last recording alone" {
    run -127 pagesnoop record -- no-such-command
    assert_contains "$output" "command not found"
    assert_no_files
    echo precious >pagesnoop.data
    touch plain
    run -126 pagesnoop record -- ./plain
    assert_contains "$output" "chmod"
    run -1 pagesnoop record -p 4194999
    assert_contains "$output" "no such process: 4194999"
    assert_equal "$(cat pagesnoop.data*)" precious
}

@test "the recording is private, and the one before becomes FILE.old" {
    echo earlier >'my récording'
    (umask 0 && pagesnoop record -q -o 'my récording' -- true)
    assert_equal "$(stat -c %a 'my récording')" 600
    assert_equal "$(cat 'my récording.old')" earlier
    pagesnoop report -i 'my récording'
}

@test "auto says in one line which source it uses; -q says nothing; -v says more" {
    run --separate-stderr -0 pagesnoop record -- true
    assert_equal "$output" ""
    assert_equal "$(grep -c "using the $(summary source) source" <<<"$stderr")" 1
    run -0 pagesnoop record -q -- true
    assert_equal "$output" ""
    run -0 pagesnoop -v record -- true
    assert_contains "$output" "rings of"
}

@test "with -o - the recording is piped and the command's output goes to standard error" {
    for path in - /dev/stdout; do
        pagesnoop record -q -s faults -o $path -- "$WORKLOADS/family" faults 500 2>regions |
            pagesnoop report -i - --range 0x2000000000-0x3000000000 --format csv >rows.csv
        assert_equal "$(samples)" 500
        grep -q '^arena' regions
    done
    assert_no_files
}

@test "-m rounds up to a power of two and says so" {
    run -0 pagesnoop record -v -m 5 -- true
    assert_contains "$output" "rounded up to 8 pages"
    run -0 pagesnoop record -m 1 -- true
    assert_lacks "$output" "rounded"
}

# bats test_tags=accuracy
@test "-F and -c set the timer's rate, and the totals agree with the samples" {
    require_x86
    pagesnoop record -q -s timer -F 2k -- "$WORKLOADS/remapping" for-seconds 0.6 >regions
    user=$(summary user_time)
    assert_between "$(jq -n "$user + $(summary system_time)")" 0.6 0.8
    assert_near "$(summary samples)" "$(jq -n "2000 * $user")" 200
    assert_between "$(summary faults)" 16384 17000
    pagesnoop record -q -s timer -c 4000000 -- "$WORKLOADS/remapping" for-seconds 0.6 >regions
    assert_near "$(summary samples)" "$(jq -n "250 * $(summary user_time)")" 30
}

@test "--kernel adds the faults that the kernel takes for the target" {
    require_root
    pagesnoop record -q -s faults -- dd if=/dev/zero of=/dev/null bs=1M count=1 status=none
    without=$(summary samples)
    pagesnoop record -q -s faults --kernel -- dd if=/dev/zero of=/dev/null bs=1M count=1 status=none
    assert_between $(($(summary samples) - without)) 200 320
}

@test "wrong usage gives status 2 and a cure" {
    while IFS='|' read -r words expected; do
        read -ra words <<<"$words"
        run -2 pagesnoop "${words[@]}"
        assert_contains "$output" "$expected"
    done <<'END'
record|-p PID
recrod|did you mean 'record'
record -p redis|pidof
record -p 1 -t 1|cannot be combined
record -F 99 -c 5 true|only one
record -F 0 true|more than 0
record -m 0 true|more than 0
record -m 99999999 true|too large
record --duration soon true|500ms
record -s timr true|did you mean 'timer'
record -s faults --tlb-misses true|--tlb-misses
record -C 8000 true|not online
record -C 3-1 true|0-3,8
record --no-recursive true|-G
record --color=maybe true|always
END
    assert_no_files
}

@test "--duration and signals end the recording whole, and the command lives on" {
    pagesnoop record -q --duration 300ms -- sh -c 'echo $$ >pid; exec sleep 60' 3>&- 4>&- >&- 2>&-
    STARTED_PIDS+=("$(<pid)")
    assert_between "$(summary duration)" 0.3 5
    for signal in INT TERM; do
        rm pid
        start_recorder -- sh -c 'echo $$ >pid; exec sleep 60'
        wait_for_line . pid
        STARTED_PIDS+=("$(<pid)")
        kill -s $signal "$RECORDER"
        finish_recorder
        assert_equal "$(summary complete)" true
    done
    for pid in "${STARTED_PIDS[@]}"; do
        run ! has_exited "$pid"
    done
}

@test "beside -p, a command only sets how long to record" {
    start sleep 60
    run -0 pagesnoop record -q -s faults -p "$PID" -- "$WORKLOADS/family" faults 100
    assert_equal "$(summary samples)" 0
}

@test "a command gets its own signal state, limits, environment and descriptors" {
    show='grep -E "^Sig(Blk|Ign)" /proc/self/status; ulimit -Sn; ls /proc/self/fd; env | grep -v ^_='
    ulimit -Sn 777
    trap '' USR1
    assert_equal "$(pagesnoop record -q -- sh -c "$show")" "$(sh -c "$show")"
}

holds_samples() {
    (($(summary samples 2>/dev/null) >= $1))
}

@test "after kill -9 the file holds what was sampled, says so, and the target lives" {
    start_recorder -s faults -- sh -c \
        'echo $$ >pid; "$0" faults 5000 >regions; echo >finished; exec sleep 60' "$WORKLOADS/family"
    wait_until test -e finished
    STARTED_PIDS+=("$(<pid)")
    wait_until holds_samples 5000
    kill -KILL "$RECORDER"
    finish "$RECORDER"
    run ! has_exited "$(<pid)"
    assert_equal "$(summary complete)" false
    in_region arena mapping
    assert_all 5000 'mapping=[anon]'
    run -0 pagesnoop report
    assert_contains "$output" incomplete
}

@test "when the rings overflow, samples and losses account for every fault" {
    start_waiting "$WORKLOADS/family" faults-later 30000
    start_recorder -s faults -m 4 -p "$TARGET"
    suspend_process "$RECORDER"
    echo >gate
    finish "$TARGET"
    kill -CONT "$RECORDER"
    finish_recorder
    assert_contains "$(<recorder.log)" "records were lost"
    assert_between "$(summary lost_samples)" 29000 31000
    assert_equal $(($(summary samples) + $(summary lost_samples))) "$(summary faults)"
    # The rest are the few records of the workload's mapping and exit.
    assert_between $(($(summary lost) - $(summary lost_samples))) 0 10
}

@test "a loss in the middle of a run is counted once" {
    start_waiting sh -c 'echo ready; read -r x; "$0" faults 30000; echo lost; read -r x
        exec "$0" faults 30000' "$WORKLOADS/family"
    start_recorder -s faults -m 4 -p "$TARGET"
    suspend_process "$RECORDER"
    echo >gate
    wait_for_line '^lost' regions
    kill -CONT "$RECORDER"
    wait_until holds_samples 1
    echo >gate
    finish_recorder
    assert_between "$(summary lost_samples)" 29000 61000
    assert_equal $(($(summary samples) + $(summary lost_samples))) "$(summary faults)"
    assert_between $(($(summary lost) - $(summary lost_samples))) 0 100
}

@test "mappings and names that were announced into a full ring are read afresh" {
    require_x86
    start_waiting sh -c 'echo ready; read -r x; for i in 1 2 3 4 5 6 7 8 9; do "$0" faults 1 >&2; done
        exec "$1" for-seconds 60' "$WORKLOADS/family" "$WORKLOADS/remapping"
    start_recorder -m 1 -p "$TARGET" --duration 60
    suspend_process "$RECORDER"
    echo >gate
    wait_for_line '^memory' regions
    kill -CONT "$RECORDER"
    wait_until holds_samples 500
    kill -INT "$RECORDER"
    finish_recorder
    (($(summary lost) > 0))
    in_region memory comm,mapping
    assert_all 300 comm=remapping 'mapping=[anon]'
}

@test "a closed pipe ends the run with an error, and the target lives" {
    start "$WORKLOADS/family" faults 4000000000 >regions
    run -1 bash -c 'pagesnoop record -q -s faults -o - -p "$0" | head -c 10 >/dev/null
        exit "${PIPESTATUS[0]}"' "$PID"
    assert_contains "$output" "standard output"
    run ! has_exited "$PID"
}

signalled_to_death() {
    kill -TERM "$1" 2>/dev/null
    has_exited "$1"
}

has_threads() {
    local tasks=("/proc/$1/task"/*)
    ((${#tasks[@]} > 1))
}

@test "a recorder whose reader has stalled gives up at a later signal" {
    mkfifo stalled
    start sleep 60 <>stalled
    # Fills the pipe to its last byte.
    run ! dd if=/dev/zero of=stalled bs=4096 oflag=nonblock
    start pagesnoop record -q -o stalled -p "$PID" 2>recorder.log
    wait_until has_threads "$PID"
    wait_until signalled_to_death "$PID"
    finish "$PID"
    assert_equal "$status" 1
    assert_contains "$(<recorder.log)" "interrupted again"
}

@test "a limit on the file's size ends the run with an error, and the target lives" {
    start "$WORKLOADS/family" faults 4000000000 >regions
    run -1 prlimit --fsize=8192 pagesnoop record -q -s faults -p "$PID"
    assert_contains "$output" "File too large"
    assert_equal "$(summary complete)" false
    run ! has_exited "$PID"
}

@test "a full disk ends the run with an error and a readable file" {
    require_root
    mkdir small
    start "$WORKLOADS/family" faults 4000000000 >regions
    run -1 unshare --mount sh -c 'mount -t tmpfs -o size=8k none small
        pagesnoop record -q -s faults -o small/run -p "$0"; status=$?
        cp small/run pagesnoop.data; exit $status' "$PID"
    assert_contains "$output" "No space left"
    assert_equal "$(summary complete)" false
    holds_samples 1
}

@test "a disk that is full from the start leaves the last recording as it was" {
    require_root
    mkdir small
    run -0 unshare --mount sh -c 'mount -t tmpfs -o size=4k none small && cd small
        echo precious >pagesnoop.data; pagesnoop record -- echo ran; echo "status $?"; ls -A; cat ./*'
    assert_contains "$output" "No space left"
    assert_contains "$output" $'status 1\npagesnoop.data\nprecious'
    assert_lacks "$output" ran
}

@test "with too little locked memory the rings shrink, and it says so" {
    require_unprivileged_perf
    become_unprivileged
    # All of a user's rings share one allowance, and other tests may be running as nobody.
    AS_USER=("${AS_USER[@]/65534/65533}")
    run -0 prlimit --memlock=0:0 "${AS_USER[@]}" ./pagesnoop record -m 4096 -- true
    assert_contains "$output" "rings shrink"
    assert_equal "$(summary complete)" true
}

@test "without permission, the error names the setting and the capability" {
    require_root
    start sleep 60
    become_unprivileged
    run -1 "${AS_USER[@]}" ./pagesnoop record -p "$PID"
    assert_contains "$output" "CAP_"
    assert_no_files
}

@test "an output path is never written through another user's link" {
    require_root
    mkdir private
    echo precious >private/victim
    ln -s private/victim planted
    ln -s private planted-folder
    mkfifo planted-pipe
    chown -h 65534 planted planted-folder planted-pipe
    for path in planted planted-folder/victim planted-pipe; do
        run -1 pagesnoop record -o $path -- true
        assert_contains "$output" "belongs to user 65534"
    done
    assert_equal "$(cat private/*)" precious
    ln -s private/ours link
    pagesnoop record -q -o link -- true
    pagesnoop report -i private/ours
    pagesnoop record -q -o /dev/null -- true
    [[ -c /dev/null ]]
}

@test "progress shows on a terminal, in colour unless told otherwise" {
    require_tool script
    TERM=xterm run -0 script -qec 'pagesnoop record --duration 700ms -- sleep 1' /dev/null
    assert_contains "$output" "of 700 ms"
    TERM=xterm run -2 script -qec 'pagesnoop record' /dev/null
    assert_contains "$output" $'\e[1;31m'
    NO_COLOR=1 TERM=xterm run -2 script -qec 'pagesnoop record -o - true' /dev/null
    assert_contains "$output" "error: refusing to write a recording to a terminal"
}
