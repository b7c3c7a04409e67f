#!/usr/bin/env bats
# cmake --install, and what the build says when a dependency is missing.

load ../helpers

@test "install honours DESTDIR and the prefix, and the installed program works" {
    DESTDIR=$PWD/stage cmake --install "$BUILD_DIR" --prefix /opt/snoop
    assert_equal "$(cd stage && echo */*)" opt/snoop
    local share=stage/opt/snoop/share page
    for page in "$SOURCE_DIR"/man/*; do
        cmp "$page" "$share/man/man${page##*.}/${page##*/}"
    done
    [[ -s $share/bash-completion/completions/pagesnoop ]]
    [[ -s $share/zsh/site-functions/_pagesnoop ]]
    [[ -s $share/fish/vendor_completions.d/pagesnoop.fish ]]
    [[ -s stage/opt/snoop/lib/systemd/system/pagesnoop-watch@.service ]]

    stage/opt/snoop/bin/pagesnoop record --source faults -- "$WORKLOADS/page_kinds" sweep 0 base
    stage/opt/snoop/bin/pagesnoop report --format csv >report.csv
    (($(csv_sum report.csv pages page_kind=base) >= 4))
}

@test "the program is position-independent, with read-only relocations and no executable stack" {
    require_tool readelf
    run -0 readelf --wide --dynamic --segments "$PAGESNOOP"
    [[ $output =~ Flags:\ NOW\ PIE ]]
    assert_contains "$output" GNU_RELRO
    grep -E 'GNU_STACK.* RW ' <<<"$output"
}

configure() {
    cmake -S "$SOURCE_DIR" -B build -DPAGESNOOP_TESTS=OFF -DPAGESNOOP_LTO=OFF "$@"
}

@test "a missing dependency names its package" {
    PKG_CONFIG_LIBDIR=$PWD PKG_CONFIG_PATH='' run ! configure
    assert_contains "$output" "apt-get install libdw-dev"
    run ! configure -DCMAKE_FIND_ROOT_PATH="$PWD" -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY
    assert_contains "$output" "apt-get install libiberty-dev"
}

# The level that the compiler ends up with, for the program's main file.
fortify_level() {
    local command
    command=$(jq -r '.[] | select(.file | endswith("/main.c")).command' build/compile_commands.json)
    sh -c "${command% -o *} -dM -E -xc /dev/null" | sed -n 's/^#define _FORTIFY_SOURCE //p'
}

@test "the build is fortified, at the level of the compiler or the flags if they have one" {
    # shellcheck disable=SC2016
    printf '#!/bin/sh\nexec cc -U_FORTIFY_SOURCE $BUILT_IN "$@"\n' >compiler
    chmod +x compiler
    export CC=$PWD/compiler CFLAGS='' BUILT_IN=''
    configure
    assert_equal "$(fortify_level)" 2
    configure -DCMAKE_C_FLAGS=-D_FORTIFY_SOURCE=1
    assert_equal "$(fortify_level)" 1
    BUILT_IN=-D_FORTIFY_SOURCE=3
    configure -DCMAKE_C_FLAGS=
    assert_equal "$(fortify_level)" 3
}
