# shellcheck shell=bash
# Sourced by tests/vm/run: unpacks Debian's kernels and programs into the cache. It keeps an apt
# state of its own for each architecture, so it needs no privilege and installs nothing.

GUEST_PROGRAMS=(bash bats busybox-static coreutils diffutils findutils grep gzip jq libc-bin
    libdeflate0 libdw1 libelf1 libncursesw6 libzstd1 libcmocka0 mawk mount ncurses-base ncurses-bin
    procps sed tar tmux util-linux zlib1g)
CROSS_LIBRARIES=(libcmocka-dev libdw-dev libelf-dev libiberty-dev libncurses-dev libzstd-dev
    libdeflate-dev liblzma-dev zlib1g-dev)

# private_apt ARCH PROGRAM ARGUMENT...
private_apt() {
    local state=$CACHE/apt-$1
    "$2" -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state" \
        -o APT::Architecture="$1" -o APT::Architectures="$1" -o Acquire::Retries=3 \
        -o APT::Sandbox::User="$(id -un)" "${@:3}"
}

update_lists() {
    mkdir -p "$CACHE/apt-$1"/{lists,archives}/partial
    touch "$CACHE/apt-$1/status"
    private_apt "$1" apt-get -qq update || true
}

# unpack DIRECTORY ARCH PACKAGE...: the packages and all that they depend on.
unpack() {
    local directory=$1 arch=$2 deb
    shift 2
    update_lists "$arch"
    private_apt "$arch" apt-get -qq clean
    private_apt "$arch" apt-get -qq install -y --download-only --no-install-recommends "$@"
    mkdir -p "$directory"/usr/{bin,sbin,lib,lib64}
    ln -s usr/{bin,sbin,lib,lib64} "$directory"
    for deb in "$CACHE/apt-$arch"/archives/*.deb; do
        dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C "$directory"
    done
}

# cached NAME FUNCTION ARGUMENT...: prints the path of a cache entry. If there is none yet,
# `FUNCTION PATH ARGUMENT...` makes it.
cached() {
    local path=$CACHE/$1
    mkdir -p "$CACHE"
    {
        flock 9
        if [[ ! -e $path ]]; then
            echo "Fetching $1" >&2
            rm -rf "$path.part"
            "$2" "$path.part" "${@:3}" >&2
            mv "$path.part" "$path"
        fi
    } 9>"$CACHE/lock"
    echo "$path"
}

# make_kernel PATH ARCH METAPACKAGE
make_kernel() {
    local image
    update_lists "$2"
    image=$(private_apt "$2" apt-cache depends "$3" | awk '/Depends: linux-image/ { print $2 }') ||
        die "apt does not offer $3: the guests need Debian 12's repositories"
    mkdir "$1"
    (cd "$1" && private_apt "$2" apt-get -qq download "$image")
    dpkg-deb --fsys-tarfile "$1"/*.deb | tar -xO --wildcards './boot/vmlinuz-*' >"$1/vmlinuz"
    rm "$1"/*.deb
}

# make_userland PATH ARCH [PACKAGE...]: an uncompressed initramfs, since the guest would be slow to
# inflate it.
make_userland() {
    local root=$1.root extra=("${@:3}")
    [[ $2 != amd64 ]] || extra+=(libzydis4.0)
    rm -rf "$root"
    unpack "$root" "$2" "${GUEST_PROGRAMS[@]}" "${extra[@]}"
    rm -rf "$root"/usr/share/{doc,info,locale,man} "$root"/usr/lib/*/{gconv,perl-base}
    rm -rf "$root"/usr/{share,lib/*}/perl "$root"/usr/{bin,lib}/python*
    ln -s mawk "$root/usr/bin/awk"
    ln -sf bash "$root/usr/bin/sh"
    pack "$root" >"$1"
    rm -rf "$root"
}

# make_sysroot PATH: arm64 headers and libraries to cross-build against.
make_sysroot() {
    local link
    unpack "$1" arm64 "${CROSS_LIBRARIES[@]}"
    find "$1" -type l -lname '/*' | while read -r link; do
        ln -sfnr "$1$(readlink "$link")" "$link"
    done
}

pack() {
    (cd "$1" && find . | cpio --quiet -o -H newc -R 0:0)
}

# Changes with the lists of packages, so that a cache made from older ones is not used.
lists_checksum() {
    cksum <<<"${GUEST_PROGRAMS[*]} ${CROSS_LIBRARIES[*]}" | cut -d' ' -f1
}
