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

@test "a missing dependency names its package" {
    run ! cmake -S "$SOURCE_DIR" -B build -DCMAKE_FIND_ROOT_PATH="$PWD" \
        -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY
    assert_contains "$output" "apt-get install libdw-dev"
}
