# shellcheck shell=bash
# Fetches current programs into the project's cache, each when a test first needs it.

PROGRAMS=${PAGESNOOP_CACHE:-${XDG_CACHE_HOME:-${HOME:-/var/tmp}/.cache}/pagesnoop}/runtimes

# fetch_once NAME FUNCTION ARGUMENT...: sets PREFIX, which `FUNCTION ARGUMENT...` fills if need be.
fetch_once() {
    PREFIX=$PROGRAMS/$1
    mkdir -p "$PROGRAMS"
    {
        flock 9
        [[ ! -e $PREFIX/.complete ]] || return 0
        rm -rf "$PREFIX"
        "${@:2}"
        touch "$PREFIX/.complete"
    } 9>"$PROGRAMS/lock"
}

create_environment() {
    MAMBA_ROOT_PREFIX=$PROGRAMS/../mamba micromamba create -q -y -p "$PREFIX" \
        --override-channels -c conda-forge "$@"
}

# from_conda NAME PACKAGE[=VERSION]...: sets PREFIX, and VERSION to that of the first package.
from_conda() {
    require_tool micromamba
    fetch_once "$1" create_environment "${@:2}"
    VERSION=$(jq -r .version "$PREFIX/conda-meta/${2%%=*}"-[0-9]*.json)
}

# With an apt state of its own, so nothing is installed.
unpack_unstable() {
    local state=$BATS_TEST_TMPDIR/apt mirror deb
    local apt=(apt-get -qq -o Dir::State="$state" -o Dir::State::status="$state/status"
        -o Dir::Cache="$state" -o Dir::Etc::SourceList="$state/sources.list"
        -o Dir::Etc::SourceParts=- -o APT::Sandbox::User="$(id -un)" -o Acquire::Retries=3)
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m 1 '/debian/$')
    mkdir -p "$state"/{lists,archives}/partial "$PREFIX"/{usr/{bin,sbin,lib,lib64},sys,proc,dev,scratch}
    ln -s usr/{bin,sbin,lib,lib64} "$PREFIX"
    touch "$state/status"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror unstable main" \
        >"$state/sources.list"
    "${apt[@]}" update
    "${apt[@]}" install -y --download-only --no-install-recommends "$1"
    for deb in "$state"/archives/*.deb; do
        dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C "$PREFIX"
    done
    dpkg-deb --field "$state/archives/$1"_*.deb Version >"$PREFIX/version"
    cp /etc/passwd "$PREFIX/etc"
}

# from_debian_unstable PACKAGE: sets PREFIX and VERSION, and IN_PREFIX to the words that run a
# program with that as its root, where the test's folder is /scratch.
from_debian_unstable() {
    require_root
    [[ -e /usr/share/keyrings/debian-archive-keyring.gpg ]] || skip "needs Debian"
    fetch_once "unstable-$1" unpack_unstable "$1"
    # shellcheck disable=SC2034
    VERSION=$(<"$PREFIX/version")
    # shellcheck disable=SC2016,SC2034
    IN_PREFIX=(unshare --mount sh -ec 'for d in sys proc dev; do mount --rbind /$d "$0/$d"; done
        mount --bind . "$0/scratch"; exec chroot "$0" "$@"' "$PREFIX")
}
