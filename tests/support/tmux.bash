# shellcheck shell=bash
# A terminal for the tests of `top`: a tmux server of the test's own, with a shell in it.

terminal() {
    tmux -u -f /dev/null -S "$BATS_TEST_TMPDIR/tmux" "$@"
}

# terminal_open COLUMNS LINES
terminal_open() {
    terminal new-session -d -x "$1" -y "$2" "PS1='prompt$ ' HISTFILE= exec bash --norc --noprofile"
    wait_for_screen '^prompt'
}

# Hanging up ends whatever still runs in it.
terminal_close() {
    terminal kill-server 2>/dev/null || true
}

press() {
    terminal send-keys "$@"
}

type_line() {
    terminal send-keys -l -- "$1"
    press Enter
}

# screen_shows REGEX...: whether each matches some line. Keeps the screen in SCREEN.
screen_shows() {
    local pattern
    SCREEN=$(terminal capture-pane -p)
    for pattern; do
        grep -Eq -- "$pattern" <<<"$SCREEN" || return
    done
}

screen_lacks() {
    ! screen_shows "$1"
}

wait_for_screen() {
    wait_until screen_shows "$@" || fail "$SCREEN"
}
