# shellcheck shell=bash
# Sourced by ./dev and the scripts behind it: package installation and builds.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
CACHE=${PAGESNOOP_CACHE:-${XDG_CACHE_HOME:-${HOME:-/var/tmp}/.cache}/pagesnoop}
# One compiler cache serves every clone. In depend mode, a miss costs no extra preprocessing.
export CCACHE_DIR=$CACHE/ccache CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1

die() {
    echo "dev: $*" >&2
    exit 1
}

# install_packages GROUP...: installs what is missing from those groups of .ci/packages.
install_packages() {
    local group package packages missing=() sudo=()
    if ! command -v apt-get >/dev/null; then
        echo "dev: no apt here; install the equivalents of '$*' in .ci/packages yourself" >&2
        return
    fi
    [[ $HOSTTYPE != x86_64 ]] || set -- "$@" "${@/%/-x86}"
    while read -r group packages; do
        [[ " $* " == *" $group "* ]] || continue
        for package in $packages; do
            [[ $(dpkg-query -Wf '${db:Status-Status}\n' "$package" 2>&1) =~ (^|$'\n')installed ]] ||
                missing+=("$package")
        done
    done <.ci/packages
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}" >&2
    ((EUID == 0)) || sudo=(sudo)
    "${sudo[@]}" .ci/apt-install "${missing[@]}" >&2
}

# configure DIRECTORY [CMAKE-OPTION...]
configure() {
    local directory=$1 log generator=(-G Ninja)
    shift
    if [[ -f $directory/CMakeCache.txt ]] || ! command -v ninja >/dev/null; then
        generator=()
    fi
    mkdir -p "$directory"
    log=$(flock "$directory" cmake -B "$directory" "${generator[@]}" \
        -DCMAKE_C_COMPILER_LAUNCHER="$(command -v ccache)" "$@" 2>&1) || die "$log"
}

# configure_for_tests [address|thread]: sets PAGESNOOP_BUILD to a build that links quickly.
configure_for_tests() {
    local options=(-DPAGESNOOP_LTO=OFF ${CI:+-DPAGESNOOP_WERROR=ON})
    install_packages build test ${1:+sanitize}
    [[ -z ${1-} ]] ||
        options+=(-DCMAKE_C_COMPILER=clang -DPAGESNOOP_SANITIZE="$1" -DPAGESNOOP_WERROR=ON)
    export PAGESNOOP_BUILD=$PWD/build-${1:-test}
    configure "$PAGESNOOP_BUILD" "${options[@]}"
}

# build DIRECTORY [TARGET...]: commands that run side by side may share a directory.
build() {
    flock "$1" cmake --build "$1" --parallel "$(nproc)" --target "${2:-all}" "${@:3}" >&2
}

# Copies TAP from standard input, and closes with a count. If EXPECTED_SKIPS names a file, any
# skip that it does not list is a failure.
tally() {
    local unbuffered=()
    # Left alone, mawk waits for a full buffer of input.
    [[ $(awk -W version 2>&1 </dev/null) != mawk* ]] || unbuffered=(-W interactive)
    awk "${unbuffered[@]}" -v expected="${EXPECTED_SKIPS-}" -f tests/support/tally.awk
}

# run_whole FOLDER COMMAND ARGUMENT: prints the command's TAP in one piece, under its times.
run_whole() {
    local log status=0 TIMEFORMAT='%1R s; of CPU, %1U s user and %1S s system'
    log=$(mktemp -p "$1")
    { time "$2" "$3" &>"$log" </dev/null || status=$?; } 2>"$log.time"
    ((status == 0)) || grep -aq '^not ok' "$log" ||
        echo "not ok - $3 ended with status $status" >>"$log"
    {
        flock 9
        echo "# $3 ($(<"$log.time"))"
        sed '/^1\.\.[0-9]*$/d' "$log"
    } 9<"$1"
}

# side_by_side JOBS COMMAND: runs a program or an exported function on each line of standard input,
# that many at a time. The shell's own background jobs would not do, as they ignore SIGINT.
side_by_side() (
    logs=$(mktemp -d)
    trap 'rm -rf "$logs"' EXIT
    export -f run_whole
    xargs -rd '\n' -n 1 -P "$1" bash -c 'run_whole "$@"' - "$logs" "$2" ||
        echo "not ok - a job was cut short"
)
