#!/usr/bin/env bats
# The fix that advise prints for each current runtime, applied as printed and measured. Each test
# prints its row of the table in docs/runtimes.md.

load ../helpers
load ../advice
load programs

setup() {
    common_setup
    require_x86
    require_madvise_mode
    LOADS=$FIXTURES/runtimes
    ENVIRONMENT=() OPTIONS=()
}

teardown() {
    common_teardown
}

# The kernel's word on the process's anonymous mappings that have 4M resident, and a size of
# LEAST_MIB where the fix is for large ones only.
huge_share() {
    awk -v least=$((${LEAST_MIB:-4} << 10)) '
        /^[0-9a-f]+-/ { counts = $6 !~ /^\// || $6 ~ /^\/(memfd:|anon_hugepage)/; used = huge = 0 }
        /^Size:/ { size = $2 }
        /^(Rss|(Private|Shared)_Hugetlb):/ { used += $2 }
        /^(AnonHugePages|ShmemPmdMapped|(Private|Shared)_Hugetlb):/ { huge += $2 }
        /^VmFlags/ && counts && used >= 4096 && size >= least { all += used; all_huge += huge }
        END { printf "%d\n", 100 * all_huge / all }' "/proc/$PID/smaps"
}

end_all() {
    common_teardown
    # shellcheck disable=SC2034
    STARTED_PIDS=()
}

print_row() {
    echo "# | $BATS_TEST_DESCRIPTION | $VERSION | $1 | $BEFORE% | $2% |" >&3
}

# take_advice OWNER: of the running program. Sets BEFORE, FIX and LITERALS.
take_advice() {
    advise_on "$PID"
    BEFORE=$(huge_share)
    pagesnoop report -q -i run.data --by owner --format csv >owners.csv
    assert_between "$(csv_sum owners.csv percent "owner=$1")" 5 100
    FIX=$(csv_cell advice.csv fix action=promote | head -n 1)
    mapfile -t LITERALS < <(fix_literals advice.csv)
}

# prove OWNER FIX STARTER...: the starter must heed ENVIRONMENT and OPTIONS.
prove() {
    local literal words
    "${@:3}"
    take_advice "$1"
    assert_equal "${LITERALS[*]}" "$2"
    end_all
    for literal in "${LITERALS[@]}"; do
        read -ra words <<<"$literal"
        if [[ $literal =~ ^[A-Z_]+= ]]; then ENVIRONMENT+=("${words[@]}"); else OPTIONS+=("${words[@]}"); fi
    done
    "${@:3}"
    advise_on "$PID" # so it still works
    assert_between "$(huge_share)" 80 100
    # It is not advised again. A row on cold memory may name it, as the cause.
    assert_lacks "$(grep -v '^demote,' advice.csv)" "${LITERALS[-1]}"
    print_row "\`$2\`" "$(huge_share)"
}

# Takes the first of the literals, which must be a call of promote.
promote_as_printed() {
    require_root
    assert_contains "$1" "pagesnoop promote -p "
    # shellcheck disable=SC2086
    ${1/PID/$PID} -F 8000 --duration 2 >promoted
}

# prove_none OWNER STARTER...: advise says that no setting exists, and offers a collapse first.
prove_none() {
    "${@:2}"
    take_advice "$1"
    assert_contains "$FIX" "1. No setting exists"
    assert_equal "${LITERALS[-1]}" "echo always > $THP/enabled"
    promote_as_printed "${LITERALS[0]}"
    assert_between "$(huge_share)" $((BEFORE + 10)) 100
    print_row "none; \`promote\`" "$(huge_share)"
}

plain() {
    start_ready env "${ENVIRONMENT[@]}" "$@"
}

GLIBC=GLIBC_TUNABLES=glibc.malloc.hugetlb=1

@test "CPython" {
    from_conda python python
    plain "$PREFIX/bin/python3" "$LOADS/objects.py"
    assert_contains "$(pagesnoop maps -p "$PID")" "one arena of 1M"
    end_all
    prove python-heap "PYTHONMALLOC=malloc $GLIBC" plain "$PREFIX/bin/python3" "$LOADS/objects.py"
}

@test "CPython, free-threaded" {
    from_conda python-freethreading python-freethreading
    prove mimalloc MIMALLOC_ALLOW_LARGE_OS_PAGES=1 plain "$PREFIX/bin/python3" "$LOADS/objects.py"
}

@test "polars" {
    from_conda polars polars
    LEAST_MIB=32 prove jemalloc _RJEM_MALLOC_CONF=thp:always \
        plain "$PREFIX/bin/python3" "$LOADS/frames.py"
}

@test "PyTorch" {
    from_conda pytorch pytorch-cpu
    LEAST_MIB=128 prove glibc-malloc THP_MEM_ALLOC_ENABLE=1 plain "$PREFIX/bin/python3" "$LOADS/tensors.py"
}

@test "PHP" {
    from_conda php php
    prove php-heap USE_ZEND_ALLOC_HUGE_PAGES=1 plain "$PREFIX/bin/php" "$LOADS/rows.php"
}

@test "Ruby" {
    from_conda ruby ruby
    plain "$PREFIX/bin/ruby" "$LOADS/rows.rb"
    take_advice ruby-heap
    assert_contains "$(pagesnoop advise -v -i run.data)" "Ruby itself sets PR_SET_THP_DISABLE"
    assert_contains "$FIX" "No setting exists"
    end_all
    cat - "$LOADS/rows.rb" <<<"${LITERALS[0]}" >rows.rb
    plain "$PREFIX/bin/ruby" rows.rb
    promote_as_printed "${LITERALS[1]}"
    assert_between "$(huge_share)" 50 100
    print_row "none; \`prctl\` in the script, then \`promote\`" "$(huge_share)"
}

@test "Node, typed arrays" {
    # Debian 12's glibc compares the THP mode without ending the string, so whether it heeds the
    # setting depends on what a program's libraries have left on the stack.
    from_debian_unstable libc6
    local libc=$PREFIX/usr/lib/x86_64-linux-gnu
    from_conda node nodejs
    prove glibc-malloc $GLIBC plain "$libc/ld-linux-x86-64.so.2" --library-path "$PREFIX/lib:$libc" \
        "$PREFIX/bin/node" "$LOADS/cells.js"
    # Its option for code on huge pages does nothing now, and the recording must know.
    assert_contains "$("$PREFIX/bin/node" --use-largepages=on -e 0 2>&1)" "no longer supported"
    assert_contains "$(python3 "$SOURCE_DIR/tests/support/inflate.py" run.data | tr -d '\0')" node-keeps-text
}

start_java() {
    [[ -e Walk.class ]] || "$PREFIX/bin/javac" -d . "$LOADS/Walk.java"
    plain "$PREFIX/bin/java" -XX:-UsePerfData -XX:+UseG1GC -Xmx600m -cp . Walk
}

@test "JDK" {
    from_conda java openjdk
    prove java-heap JAVA_TOOL_OPTIONS=-XX:+UseTransparentHugePages start_java
}

@test "JDK with the fault in G1" {
    from_conda java-25.0.1 openjdk=25.0.1
    ENVIRONMENT=(JAVA_TOOL_OPTIONS=-XX:+UseTransparentHugePages)
    prove_none java-heap start_java
    assert_contains "$FIX" "before 25.0.2"
}

@test "Go" {
    from_conda go go-nocgo
    GOCACHE=$PWD/cache CGO_ENABLED=0 "$PREFIX/bin/go" build -ldflags=-s -o lookups "$LOADS/lookups.go"
    prove_none go-heap plain ./lookups
}

@test ".NET" {
    from_conda dotnet dotnet-sdk
    local root=$PREFIX/lib/dotnet
    local libraries=("$root"/shared/Microsoft.NETCore.App/*/System.{Runtime,Console,Private.CoreLib}.dll)
    export DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 DOTNET_EnableDiagnostics=0
    "$root/dotnet" "$root"/sdk/*/Roslyn/bincore/csc.dll -nologo -optimize -out:Walk.dll \
        "${libraries[@]/#/-r:}" "$LOADS/Walk.cs"
    jq -n '.runtimeOptions = {framework: {name: "Microsoft.NETCore.App", version: "8.0.0"},
        rollForward: "LatestMajor"}' >Walk.runtimeconfig.json
    prove_none dotnet-heap plain "$root/dotnet" Walk.dll
}

@test "Julia, arrays" {
    from_conda julia julia
    prove glibc-malloc $GLIBC plain "$PREFIX/bin/julia" "$LOADS/walk.jl" array
}

@test "Julia, small objects" {
    from_conda julia julia
    prove_none julia-heap plain "$PREFIX/bin/julia" "$LOADS/walk.jl" objects
}

start_store() {
    local server
    rm -f socket
    start env "${ENVIRONMENT[@]}" "$PREFIX/bin/$1-server" --port 0 --unixsocket socket --save '' \
        --enable-debug-command local ${OPTIONS:+"--${OPTIONS[@]}"} >log
    server=$PID
    wait_until "$PREFIX/bin/$1-cli" -s socket debug populate 1500000 key 64 &>/dev/null
    start "$PREFIX/bin/$1-benchmark" -s socket -r 1500000 -n 2000000000 -P 64 -q get key:__rand_int__ &>/dev/null
    PID=$server
}

@test "Valkey" {
    from_conda valkey valkey-server
    prove jemalloc "disable-thp no JE_MALLOC_CONF=thp:always" start_store valkey
}

@test "Redis" {
    from_conda redis redis-server
    prove jemalloc "disable-thp no JE_MALLOC_CONF=thp:always" start_store redis
}

start_memcached() {
    local server
    rm -f socket
    start "${IN_PREFIX[@]}" memcached -u root -s /scratch/socket -m 256 "${OPTIONS[@]}"
    server=$PID
    wait_until test -S socket
    start_ready python3 "$LOADS/cache_load.py" socket
    PID=$server
}

@test "memcached" {
    from_debian_unstable memcached
    prove glibc-malloc -L start_memcached
}

start_under_new_glibc() {
    cp "$WORKLOADS/obstacle" .
    plain "${IN_PREFIX[@]}" /scratch/obstacle 256 "$@"
}

@test "glibc" {
    from_debian_unstable libc6
    prove glibc-malloc $GLIBC start_under_new_glibc malloc
}

@test "glibc, a thread's heap" {
    from_debian_unstable libc6
    prove glibc-malloc "$GLIBC:glibc.malloc.top_pad=67108864" start_under_new_glibc pieces thread
}

# link_obstacle FLAG...
link_obstacle() {
    c++ -O2 -s -D_GNU_SOURCE -xc "$SOURCE_DIR/tests/workloads/obstacle.c" -xnone -o obstacle -pthread "$@"
}

@test "jemalloc" {
    from_conda jemalloc jemalloc
    prove jemalloc MALLOC_CONF=thp:always \
        plain "LD_PRELOAD=$PREFIX/lib/libjemalloc.so" "$WORKLOADS/obstacle" 256 pieces
}

@test "mimalloc" {
    from_conda mimalloc mimalloc
    link_obstacle -Dmalloc=mi_malloc "$PREFIX/lib/libmimalloc.so" "-Wl,-rpath,$PREFIX/lib"
    plain ./obstacle 1100 malloc sparse
    take_advice mimalloc
    assert_between "$(csv_sum owners.csv percent owner=mimalloc)" 80 100
    assert_equal "$FIX" ""
    assert_between "$BEFORE" 80 100
    print_row "none is needed" "$BEFORE"
}

@test "tcmalloc of gperftools, static and stripped" {
    from_conda gperftools gperftools
    link_obstacle "$PREFIX/lib/libtcmalloc_minimal.a" "-L$PREFIX/lib" "-Wl,-rpath,$PREFIX/lib"
    prove_none tcmalloc plain ./obstacle 256 pieces
}

start_mongodb() {
    local server
    mkdir data
    start "$PREFIX/bin/mongod" --dbpath data --bind_ip "$PWD/mongo.sock" --unixSocketPrefix "$PWD" \
        --wiredTigerCacheSizeGB 0.5 >log
    server=$PID
    wait_for_line 'Waiting for connections' log
    start_ready "$PREFIX/bin/python3" "$LOADS/documents.py" mongo.sock
    PID=$server
}

@test "MongoDB" {
    from_conda mongodb mongodb pymongo
    prove_none tcmalloc start_mongodb
}

# For the fixes that take hugetlb pages. They use the pool as it is, so no step must grow it.

start_mysql() {
    local server client=("$PREFIX/bin/mysql" --no-defaults --socket=socket --user=root)
    local command=("$PREFIX/bin/mysqld" --no-defaults --user="$(id -un)" --datadir="$PWD/data"
        --skip-log-bin --performance-schema=0 --innodb-log-buffer-size=1M)
    [[ -d data ]] || "${command[@]}" --initialize-insecure 2>log
    rm -f socket*
    start "${command[@]}" --skip-networking --mysqlx=0 --socket="$PWD/socket" \
        --innodb-buffer-pool-size=384M "${OPTIONS[@]/#/--}" 2>log
    server=$PID
    WAIT_SECONDS=600 wait_until "${client[@]}" -e "create database if not exists shop" 2>/dev/null
    "${client[@]}" shop -e "set cte_max_recursion_depth = 1000000;
        create table if not exists items (id int primary key, name char(250))
        with recursive ids (id) as (select 0 union all select id + 1 from ids where id < 399999)
        select id, 'x' name from ids; select count(name) from items" >/dev/null
    start "${client[@]}" shop -e "select count(c.name) from items a straight_join items b
        straight_join items c on c.id = (a.id + b.id * 7919) % 400000" &>/dev/null
    PID=$server
}

@test "MySQL" {
    from_conda mysql mysql-server mysql-client
    require_hugetlb 2M 220
    LEAST_MIB=128 prove innodb-buffer-pool large_pages=ON start_mysql
    local said taken
    said=$(sed -E 's/.*it takes ([0-9]+) pages.*/\1/' <<<"$FIX")
    taken=$(awk '/^Size/ { size = $2 } /^VmFlags.* ht/ { sum += size } END { print sum / 2048 }' "/proc/$PID/smaps")
    assert_between "$said" "$taken" $((taken * 11 / 10))
}

start_qemu() {
    as --32 "$LOADS/guest.s" -o guest.o
    ld -m elf_i386 -n -Ttext=0x100000 guest.o -o guest
    start "${IN_PREFIX[@]}" qemu-system-x86_64 -nodefaults -display none -kernel /scratch/guest -m 288M \
        -machine memory-backend=ram -object "memory-backend-$1,id=ram,size=288M${OPTIONS[*]/#/,}"
    # shellcheck disable=SC2016
    wait_until awk '/^(VmRSS|HugetlbPages)/ { sum += $2 } END { exit sum < 280000 }' "/proc/$PID/status"
}

@test "QEMU" {
    from_debian_unstable qemu-system-x86
    start_qemu ram
    take_advice guest-ram
    assert_between "$BEFORE" 80 100
    assert_equal "$FIX" ""
    print_row "none is needed" "$BEFORE"
}

@test "QEMU, shared memory" {
    from_debian_unstable qemu-system-x86
    require_hugetlb 2M 150
    prove guest-ram hugetlb=on start_qemu memfd
}
