# shellcheck shell=bash
# Bash completion for pagesnoop. The program itself lists the candidates.

_pagesnoop() {
    local words current candidate replaced
    # COMP_WORDS is split at '=' and ':' too, so take the words from the line.
    local line=${COMP_LINE:0:COMP_POINT}
    # shellcheck disable=SC2162
    read -a words <<<"$line"
    [[ $line != *[^\\][[:blank:]] ]] || words+=("")
    current=${words[-1]}
    # Readline replaces only what follows the last of those separators.
    replaced=${current##*[=:]}

    COMPREPLY=()
    while IFS=$'\t' read -r candidate _; do
        case $candidate in
        :files) compopt -o default 2>/dev/null ;;
        :programs)
            compopt -o default 2>/dev/null
            mapfile -t COMPREPLY < <(compgen -c -- "$current")
            ;;
        *)
            [[ $candidate != *[=/] ]] || compopt -o nospace 2>/dev/null
            # The names of cgroups are chosen by others, and may hold anything.
            printf -v candidate %q "${candidate:${#current}-${#replaced}}"
            COMPREPLY+=("${candidate//\\,/,}")
            ;;
        esac
    done < <("${1/#\~/$HOME}" __complete "${words[@]:1}" 2>/dev/null)
    return 0
}

complete -F _pagesnoop pagesnoop
