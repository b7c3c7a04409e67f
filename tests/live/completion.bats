#!/usr/bin/env bats
# Completion: the candidates that the program lists, and the scripts that hand them to each shell.

load ../helpers

teardown() {
    [[ ! -S tmux ]] || { screen && tmux -S tmux kill-server; } || true
    common_teardown
}

offers() {
    pagesnoop __complete "$@" | cut -f1 | paste -sd' '
}

screen() {
    tmux -S tmux capture-pane -p
}

screen_shows() {
    [[ $(screen) == *"$1"* ]]
}

# types_to KEYS LINE: typing the keys and Tab gives that line.
types_to() {
    tmux -S tmux send-keys C-u ';' send-keys -l "pagesnoop $1" ';' send-keys Tab
    WAIT_SECONDS=20 wait_until screen_shows "prompt> pagesnoop $2"
}

# check_shell COMMAND...: starts a shell that has the script loaded, and types at it.
check_shell() {
    require_tool tmux "$1"
    touch 'two words.data'
    HOME=$PWD XDG_CONFIG_HOME=$PWD XDG_DATA_HOME=$PWD \
        tmux -S tmux -f /dev/null new -d -x 120 -y 20 "$@" 3>&-
    wait_until screen_shows 'prompt>'
    types_to 'rep' 'report'
    types_to 'report --requ' 'report --require-huge'
    types_to 'report --by pid,cach' 'report --by pid,cacheline'
    types_to 'report --format=ht' 'report --format=html'
    types_to 'report --where op=st' 'report --where op=store'
    types_to 'dump -i tw' 'dump -i two\ words.data'
    types_to 'dump --input=tw' 'dump --input=two\ words.data'
    types_to 'record -- sha256s' 'record -- sha256sum'
}

@test "completion offers commands, and options by command" {
    assert_equal "$(offers re)" "record report"
    assert_equal "$(offers -q --color never di)" "diff"
    assert_equal "$(offers record --no-)" "--no-children --no-recursive --no-probes"
    assert_equal "$(offers report --no-)" ""
    assert_equal "$(offers top --cgroup --bat)" "--batch"
}

@test "completion offers each command's formats, and the other choices" {
    assert_equal "$(offers demote --format '')" "text csv json"
    assert_equal "$(offers maps --format '')" "text csv json prometheus"
    assert_equal "$(offers report --format '')" "text csv json html folded pprof"
    assert_equal "$(offers top --format=p)" "--format=prometheus"
    assert_equal "$(offers record -qs '')" "auto ibs pebs timer faults"
    assert_equal "$(offers record --op '')" "load store both"
    assert_equal "$(offers --color '')" "auto always never"
    assert_equal "$(offers record --duration '')" ""
}

@test "completion offers keys, their values and columns" {
    assert_equal "$(offers report --by comm,page-)" "comm,page-size comm,page-kind"
    assert_equal "$(offers top --where back)" "backing="
    assert_equal "$(offers dump --where 'page-kind!=base,h')" "page-kind!=base,hugetlb"
    assert_equal "$(offers report --where nonsense=)" ""
    assert_equal "$(offers report --sort huge)" "huge_percent"
    assert_equal "$(offers diff --sort huge)" "huge_percent_before huge_percent_after"
}

@test "completion offers processes by name, and leaves files and programs to the shell" {
    start sleep 100
    wait_for_line sleep "/proc/$PID/comm"
    pagesnoop __complete record -p "1,${PID:0:1}" | grep -Fx "1,$PID"$'\t'sleep
    pagesnoop __complete record -t '' | grep -Fx "$PID"$'\t'sleep
    assert_equal "$(offers report -i '')" ":files"
    assert_equal "$(offers diff a '')" ":files"
    assert_equal "$(offers record -- '')" ":programs"
    assert_equal "$(offers record ls --b)" ":files"
}

@test "bash completes at a prompt" {
    echo "PS1='prompt> '; source '$SOURCE_DIR/completions/pagesnoop.bash'" >bashrc
    echo "PATH='$PATH'" >>bashrc
    check_shell bash --rcfile bashrc
}

@test "zsh completes at a prompt" {
    echo "PS1='prompt> '; fpath+=('$SOURCE_DIR/completions'); bindkey -e" >.zshrc
    echo "autoload compinit; compinit -u -D" >>.zshrc
    check_shell zsh --no-global-rcs
}

@test "fish completes at a prompt" {
    # With this folder in place, fish does not start to index the machine's man pages.
    mkdir -p fish/generated_completions
    check_shell fish --init-command "function fish_prompt; echo 'prompt> '; end
        set fish_autosuggestion_enabled 0; source '$SOURCE_DIR/completions/pagesnoop.fish'"
}
