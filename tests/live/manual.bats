#!/usr/bin/env bats
# --help, the man pages and completion describe the same commands, options and keys.

load ../helpers

commands() {
    pagesnoop --help | awk '/^Options:/ { exit } /^  [a-z]/ { print $1 }'
}

# help_options [COMMAND]: short and long, one a line.
help_options() {
    pagesnoop "$@" --help | grep -oE '^ {2,6}(-[[:alpha:]?](, )?)?(--[a-z-]+)?' |
        grep -oE -- '--[a-z-]+|-[[:alpha:]]' | sort -u
}

# page_words PAGE...: its words and options, without roff's markup.
page_words() {
    sed -E 's/\\f[BIRP]//g; s/\\-/-/g; s/\\[&%:]//g' "$@" | grep -oE '[[:alnum:]_-]+' | sort -u
}

# assert_covers WHAT WANTED FOUND: each line of WANTED is a line of FOUND.
assert_covers() {
    local missing
    [[ -n $2 ]] || fail "$1: nothing to look for" || return
    missing=$(comm -23 <(sort -u <<<"$2") <(sort -u <<<"$3") | paste -sd' ')
    [[ -z $missing ]] || fail "$1: $missing"
}

@test "every command is in completion, in pagesnoop(1) and on a page of its own" {
    assert_equal "$(pagesnoop __complete '' | cut -f1)" "$(commands)"
    assert_covers "pagesnoop(1) lacks" "$(commands | sed 's/^/pagesnoop-/')" \
        "$(page_words "$SOURCE_DIR/man/pagesnoop.1")"
    assert_equal "$(cd "$SOURCE_DIR/man" && printf '%s\n' pagesnoop-*.1 | sort)" \
        "$(commands | sed 's/.*/pagesnoop-&.1/' | sort)"
}

@test "completion offers exactly the options of --help" {
    for command in $(commands); do
        assert_equal "$(pagesnoop __complete "$command" - | cut -f1 | sort)" \
            "$(help_options "$command")"
    done
}

@test "each option of --help is on its command's page" {
    local failed=0 general
    general=$(help_options)
    assert_covers "pagesnoop(1) lacks" "$general" "$(page_words "$SOURCE_DIR/man/pagesnoop.1")" ||
        failed=1
    for command in $(commands); do
        assert_covers "pagesnoop-$command(1) lacks" "$(help_options "$command")" \
            "$general"$'\n'"$(page_words "$SOURCE_DIR/man/pagesnoop-$command.1")" || failed=1
    done
    ((!failed))
}

@test "each option that a page describes is in its command's --help" {
    local failed=0 described
    for command in $(commands); do
        described=$(grep -A1 '^\.T[PQ]' "$SOURCE_DIR/man/pagesnoop-$command.1" | page_words |
            grep -E '^(--[a-z]|-[[:alpha:]]$)')
        assert_covers "'pagesnoop $command --help' lacks" "$described" \
            "$(help_options "$command")" || failed=1
    done
    ((!failed))
}

@test "each key, format and source that completion offers is in the manual" {
    local page=$SOURCE_DIR/man/pagesnoop
    assert_covers "pagesnoop-report(1) lacks" \
        "$(pagesnoop __complete report --by '' | cut -f1)" "$(page_words "$page-report.1")"
    assert_covers "pagesnoop-sources(7) lacks" \
        "$(pagesnoop __complete record --source '')" "$(page_words "$page-sources.7")"
    for command in $(commands | grep -vx record); do
        assert_covers "pagesnoop-$command(1) lacks" \
            "$(pagesnoop __complete "$command" --format '')" "$(page_words "$page-$command.1")"
    done
}
