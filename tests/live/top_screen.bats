#!/usr/bin/env bats
# The screen of `top`, used through tmux as a person would.

load ../helpers
load ../support/tmux

setup() {
    common_setup
    require_tool tmux
    require_x86
    require_thp
}

teardown() {
    terminal_close
    common_teardown
}

# subject NAME HUGE_PERCENT [FILE]: sets PID, BASE_START and HUGE_START, and adds to SUBJECTS.
subject() {
    start "$WORKLOADS/page_mix" "$@" >"ready.$2"
    wait_for_line ready "ready.$2"
    read -r _ BASE_START HUGE_START <"ready.$2"
    SUBJECTS+=${SUBJECTS:+,}$PID
}

# The shell notes the terminal's modes before and after, and top leaves its pid in a file.
start_top() {
    rm -f after status
    type_line "clear; stty -g >before; bash -c 'echo \$\$ >pid; exec \"\$@\"' - $*; \
echo \$? >status; stty -g >after"
    wait_for_screen 'own CPU'
}

assert_restored() {
    wait_for_line . after
    assert_equal "$(<after)" "$(<before)"
    wait_until terminal_is_plain
}

terminal_is_plain() {
    [[ $(terminal display -p '#{alternate_on} #{cursor_flag} #{keypad_cursor_flag}') == '0 1 0' ]]
}

@test "top shows its header and a row per process at 80x24" {
    subject small 0
    subject large 100
    terminal_open 80 24
    start_top pagesnoop top -p "$SUBJECTS" -d 0.3 -F 999
    wait_for_screen '^timer at 999 Hz .* 0 lost' 'own CPU [0-9.]+%' '% huge .* 4K .* 2M ' \
        'PID +PROCESS +SAMPLES .*SHARE .*HUGE' " small .*■.* 0\.[0-9]%$" \
        "$PID +large .*■.* (99\.[0-9]|100\.0)%$" '^q quit .*Tab group'
}

@test "Enter drills down to functions and Escape comes back, also while paused" {
    subject mixed 75
    terminal_open 100 24
    start_top pagesnoop top -p "$PID" --by cgroup -d 0.3 -F 4000
    wait_for_screen '^all by cgroup' '^▸ /' ' 4K .* 2M '
    press p
    wait_for_screen PAUSED
    # Nothing that follows can have come from a later interval.
    kill -STOP "$PID"
    press Enter
    wait_for_screen 'by pid' "^▸ +$PID +mixed .* 100\.0%"
    press Enter
    wait_for_screen "$PID mixed by mapping" "^▸ anonymous +$HUGE_START +8M " "$BASE_START +16M "
    press Enter
    wait_for_screen 'by function' '^100.0% huge' '^▸ main '
    press Tab
    wait_for_screen 'by block' '^100.0% huge' "^. $HUGE_START " ' 1/4$'
    press Escape
    wait_for_screen 'by mapping'
    press Down Enter
    wait_for_screen 'by function' '^0.0% huge'
    press Left Left Left
    wait_for_screen '^all by cgroup'
    press p
    wait_for_screen 'the target was idle'
    screen_lacks PAUSED
}

@test "keys sort, filter, regroup and show help" {
    subject small 0
    subject large 100
    terminal_open 80 24
    start_top pagesnoop top -p "$SUBJECTS" -d 0.3
    wait_for_screen small large
    press s s
    wait_for_screen '▾ HUGE' '^▸ .* large'
    press r
    wait_for_screen '▴ HUGE' '^▸ .* small'
    press / L A q
    wait_for_screen 'filter: LAq' 'No row matches'
    press BSpace R Enter
    wait_for_screen 'filter: LAR +q quit' '^▸ .* large' ' 1/1$'
    press Escape
    wait_for_screen small large '^q quit'
    press Tab
    wait_for_screen 'all by tid' 'TID +(COMM|THREAD)'
    press '?'
    wait_for_screen 'reverse the order' 'Any key goes back'
    press x
    wait_for_screen 'all by tid'
}

@test "the screen follows resizes, down to 60 columns and to almost nothing" {
    subject mixed 50
    terminal_open 120 30
    start_top pagesnoop top -p "$PID" --by mapping -d 0.3
    wait_for_screen 'START .*PAGES' ' 4K .* 2M '
    press p
    wait_for_screen '^.{114}PAUSED$'
    terminal resize-window -x 60 -y 12
    wait_for_screen '^.{54}PAUSED$' '0 lost' 'own CPU' 'anonymous .* 8M .*■.* 100\.0%$'
    assert_contains "$(tail -n 1 <<<"$SCREEN")" 'q quit'
    terminal resize-window -x 5 -y 2
    press Enter Down '?' x Left
    terminal resize-window -x 80 -y 24
    wait_for_screen '^.{74}PAUSED$' 'by mapping'
}

@test "without colour, page sizes differ by their marks" {
    subject mixed 50
    terminal_open 80 24
    start_top env NO_COLOR=1 pagesnoop top -p "$PID" -d 0.3
    wait_for_screen '░ 4K .* ▓ 2M ' 'mixed .*░+▓+'
    run ! grep -E $'\e\\[([0-9]+;)*[34][0-7](;[0-9]+)*m' < <(terminal capture-pane -p -e)
}

@test "the C locale gets ASCII, and control characters in a name are spelled out" {
    subject $'é\e]0;x\a\n' 50
    terminal_open 80 24
    start_top env LC_ALL=C pagesnoop top -p "$PID" -d 0.3
    wait_for_screen '^> .*\\xc3\\xa9\\x1b]0;x\\x07\\x0a .*-+#+'
    run ! env LC_ALL=C grep '[^ -~]' <<<"$SCREEN"
    press q
    assert_restored
    start_top pagesnoop top -p "$PID" -d 0.3
    wait_for_screen '^▸ .* é\\x1b]0;x\\x07\\x0a '
    [[ $(terminal display -p '#{pane_title}') != x ]]
}

@test "the terminal is restored after q, Ctrl-C and signals" {
    local signal
    start sleep 600
    terminal_open 80 24
    type_line 'ulimit -c 0'
    for key in q C-c; do
        start_top pagesnoop top -p "$PID" -d 0.05
        press "$key"
        assert_restored
        assert_equal "$(<status)" 0
    done
    for signal in TERM HUP QUIT ABRT; do
        start_top pagesnoop top -p "$PID" -d 0.05
        kill "-$signal" "$(<pid)"
        assert_restored
    done
    assert_equal "$(<status)" 134
}

@test "Ctrl-Z gives the terminal back and fg takes it again" {
    subject mixed 50
    terminal_open 80 24
    start_top pagesnoop top -p "$PID" -d 0.2
    press C-z
    wait_for_screen Stopped
    assert_restored
    terminal resize-window -x 70 -y 20
    type_line fg
    wait_for_screen 'own CPU' mixed
    press p
    wait_for_screen '^.{64}PAUSED$'
}

@test "a command keeps off the screen, and its output and the last table stay when it ends" {
    cat >script <<'END'
echo said-by-the-command
read -r line || echo "got no keys"
until [[ -e go ]]; do sleep 0.05; done
exit 3
END
    terminal_open 80 24
    start_top pagesnoop top -q -d 0.1 -- bash script
    assert_lacks "$SCREEN" said-by
    touch go
    assert_restored
    wait_for_screen '^said-by-the-command' '^got no keys' '^[0-9]+ samples?: ' 'exited with status 3'
}

@test "the screen says when many accesses have no address" {
    start "$WORKLOADS/x86_segment"
    terminal_open 80 24
    start_top pagesnoop top -p "$PID" -d 0.3
    wait_for_screen '% of the samples are accesses whose address could not be recovered'
}

@test "top ends when its terminal goes away" {
    start sleep 600
    terminal_open 80 24
    start_top env --ignore-signal=HUP pagesnoop top -p "$PID" -d 0.1
    STARTED_PIDS+=("$(<pid)")
    terminal_close
    wait_until has_exited "$(<pid)"
}

@test "a terminal that cannot show a screen gets tables" {
    subject mixed 50
    terminal_open 100 24
    type_line "TERM=dumb pagesnoop top -p $PID -d 0.2 -n 1"
    wait_for_screen 'cannot show a screen' "TIME +PID" "$PID +mixed"
}
