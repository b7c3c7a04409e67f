#!/usr/bin/env bats
# Each printed fix, applied word for word to the real program.
# bats file_tags=accuracy

load ../helpers
load ../advice
load ../postgres

setup() {
    common_setup
    require_x86
    require_madvise_mode
}

teardown() {
    postgres_teardown
    common_teardown
}

# Sets LITERALS to the words of the first fix, and ends the program.
take_fix() {
    advise_on "$PID"
    assert_equal "$(csv_cell advice.csv reason action=promote | head -n 1)" "$1"
    read -rd '' -a LITERALS < <(fix_literals advice.csv) || true
    stop "$PID"
}

# assert_cured FILTER...: the samples that pass are on huge pages, and advise asks for no more.
assert_cured() {
    advise_on "$PID"
    assert_between "$(huge_percent_of "$@")" 95 100
    assert_equal "$(csv_count advice.csv action action=promote)" 0
}

# cure_by_environment EXPECTED_FIX MAPPING COMMAND...
cure_by_environment() {
    start_ready "${@:3}"
    take_fix not-advised
    assert_equal "${LITERALS[*]}" "$1"
    assert_equal "$(csv_cell advice.csv mapping action=promote | sort -u)" "$2"
    start_ready env "${LITERALS[@]}" "${@:3}"
    assert_cured --where "mapping=$2"
}

require_tunable_malloc() {
    local version
    version=$(getconf GNU_LIBC_VERSION) || version=0
    ((${version##*.} >= 35)) || skip "needs glibc 2.35"
}

@test "glibc malloc: one large block" {
    require_tunable_malloc
    cure_by_environment GLIBC_TUNABLES=glibc.malloc.hugetlb=1 '[anon]' \
        "$WORKLOADS/obstacle" 256 malloc
}

@test "glibc malloc: many small blocks" {
    require_tunable_malloc
    cure_by_environment GLIBC_TUNABLES=glibc.malloc.hugetlb=1 '[heap]' \
        "$WORKLOADS/obstacle" 256 pieces
}

@test "glibc malloc: a thread's arena" {
    require_tunable_malloc
    cure_by_environment GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864 \
        '[anon]' "$WORKLOADS/obstacle" 256 pieces thread
}

@test "jemalloc" {
    local library=/usr/lib/$HOSTTYPE-linux-gnu/libjemalloc.so.2
    [[ -e $library ]] || skip "needs libjemalloc2"
    cure_by_environment MALLOC_CONF=thp:always '[anon]' \
        env "LD_PRELOAD=$library" "$WORKLOADS/obstacle" 256 pieces
}

@test "a program's own mmap" {
    start_obstacle 128
    take_fix not-advised
    assert_equal "${LITERALS[*]}" "madvise(address, length, MADV_HUGEPAGE)"
    start_obstacle 128 advise
    assert_cured --where backing=anon
}

@test "Python" {
    require_tool python3
    require_tunable_malloc
    local program='
import random
values = [float(i) for i in range(3000000)]
print("ready", flush=True)
while True:
    sum(random.choices(values, k=10000))'
    start_ready python3 -c "$program"
    take_fix not-advised
    assert_equal "${LITERALS[*]}" "PYTHONMALLOC=malloc GLIBC_TUNABLES=glibc.malloc.hugetlb=1"
    start_ready env "${LITERALS[@]}" python3 -c "$program"
    advise_on "$PID"
    assert_equal "$(csv_count advice.csv action action=promote reason=not-advised)" 0
    pagesnoop maps -p "$PID" --format csv >maps.csv
    assert_between "$(csv_sum maps.csv resident 'mapping=[heap]' page_kind=thp)" $((80 * MIB)) 1e9
}

start_java() {
    [[ -e $BATS_FILE_TMPDIR/Walk.class ]] || javac -d "$BATS_FILE_TMPDIR" "$FIXTURES/runtimes/Walk.java"
    start_ready java -XX:-UsePerfData -Xmx600m "$@" -cp "$BATS_FILE_TMPDIR" Walk
}

@test "the JVM with G1" {
    require_tool java javac
    start_java -XX:+UseG1GC
    take_fix not-advised
    assert_equal "${LITERALS[*]}" JAVA_TOOL_OPTIONS=-XX:+UseTransparentHugePages
    JAVA_TOOL_OPTIONS=${LITERALS#*=} start_java -XX:+UseG1GC
    assert_cured --where backing=anon
}

@test "the JVM with ZGC gets shmem-policy and its knob" {
    require_tool java javac
    require_shmem_never
    start_java -XX:+UseZGC
    take_fix shmem-policy
    assert_equal "${LITERALS[*]}" "echo advise > $THP/shmem_enabled JAVA_TOOL_OPTIONS=-XX:+UseTransparentHugePages"
}

# The fix itself changes the whole machine, so a guest applies it.
@test "Go gets a collapse, and last the machine's settings, as it has no switch of its own" {
    require_tool go
    GOCACHE=$PWD/cache CGO_ENABLED=0 go build -o lookups "$FIXTURES/runtimes/lookups.go"
    start_ready ./lookups
    take_fix not-advised
    [[ ${LITERALS[*]} == "pagesnoop promote -p "*" echo always > $THP/enabled" ]]
}

start_redis() {
    rm -f socket
    start "$@" --port 0 --unixsocket socket --save '' --enable-debug-command local >redis.log
    local server=$PID
    wait_until redis-cli -s socket debug populate 1000000 key 64 >/dev/null 2>&1
    start redis-benchmark -s socket -r 1000000 -n 2000000000 -P 64 -q get key:__rand_int__ &>/dev/null
    PID=$server
}

@test "Redis is told why it stays off huge pages, and how to have them as a pure cache" {
    require_tool redis-server redis-benchmark
    start_redis redis-server
    take_fix not-advised
    assert_contains "$(csv_cell advice.csv fix)" "fork to save"
    assert_equal "${LITERALS[*]}" "disable-thp no MALLOC_CONF=thp:always"
    start_redis env "${LITERALS[2]}" redis-server "--${LITERALS[0]}" "${LITERALS[1]}"
    record_samples "$PID" 2000
    pagesnoop report -i run.data --format json >report.json
    assert_between "$(jq .summary.huge_percent_large report.json)" 90 100
}

# Index look-ups all over the buffers, in one long statement.
load_postgres() {
    psql -qc 'create extension if not exists pg_prewarm' \
        -c "select pg_prewarm('pgbench_accounts'), pg_prewarm('pgbench_accounts_pkey')" >/dev/null
    start psql -c 'select sum((select abalance from pgbench_accounts where aid = 1 + n))
        from (select (random() * 999999)::int as n, generate_series(1, 1)
              from (select generate_series(1, 2000000000)) as counter) as keys' &>/dev/null
    PID=$POSTGRES_PID
}

@test "PostgreSQL" {
    require_postgres
    require_hugetlb 2M 150
    postgres_start shared_buffers=256MB huge_pages=off jit=off
    postgres_fill 10
    load_postgres
    advise_on "$PID"
    assert_equal "$(csv_count advice.csv action action=promote 'mapping=[shared anon]')" 1
    assert_equal "$(fix_literals advice.csv)" "huge_pages = on"
    assert_contains "$(csv_cell advice.csv fix 'mapping=[shared anon]')" \
        "takes $(psql -Atc 'show shared_memory_size_in_huge_pages') pages"

    postgres_stop
    fix_literals advice.csv >>"$POSTGRES_DIR/data/postgresql.conf"
    postgres_start shared_buffers=256MB jit=off
    assert_equal "$(psql -Atc 'show huge_pages')" on
    load_postgres
    advise_on "$PID"
    assert_between "$(huge_percent_of --where 'mapping=[shared anon]')" 95 100
    assert_equal "$(csv_count advice.csv action action=promote 'mapping=[shared anon]')" 0
}

# Sets POOL_PAGES, for a program that is to ask for more.
require_small_pool() {
    POOL_PAGES=$(</sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages)
    ((POOL_PAGES <= 2048)) || skip "needs a hugetlb pool of at most 4G"
}

@test "reason: hugetlb-pool, where PostgreSQL tried a pool that is too small" {
    require_postgres
    require_small_pool
    postgres_start "shared_buffers=$((2 * POOL_PAGES + 128))MB" huge_pages=try
    pagesnoop maps -p "$POSTGRES_PID" --format csv >maps.csv
    assert_contains "$(csv_cell maps.csv reason 'mapping=[shared anon]')" hugetlb-pool
}

@test "mimalloc" {
    local library=/usr/lib/$HOSTTYPE-linux-gnu/libmimalloc.so.2
    [[ -e $library ]] || skip "needs libmimalloc2.0"
    start_ready env "LD_PRELOAD=$library" "$WORKLOADS/obstacle" 256 pieces
    take_fix not-advised
    assert_contains "${LITERALS[*]}" LARGE_OS_PAGES=1
    start_ready env "${LITERALS[@]}" "LD_PRELOAD=$library" "$WORKLOADS/obstacle" 256 pieces
    assert_cured --where owner=mimalloc
}

# The mount is made where only the program sees it.
@test "tcmalloc" {
    local library=/usr/lib/$HOSTTYPE-linux-gnu/libtcmalloc_minimal.so.4 steps
    [[ -e $library ]] || skip "needs libtcmalloc-minimal4"
    require_root
    require_hugetlb 2M 200
    start_ready env "LD_PRELOAD=$library" "$WORKLOADS/obstacle" 256 pieces
    take_fix not-advised
    mapfile -t steps < <(fix_literals advice.csv)
    start_ready unshare --mount sh -ec "mount -t tmpfs none /mnt; ${steps[0]}
        exec env ${steps[1]} LD_PRELOAD=$library $WORKLOADS/obstacle 256 pieces"
    assert_cured --where 'mapping!=stack'
}

start_mariadb() {
    rm -f socket
    start mariadbd --no-defaults --datadir="$PWD/data" --socket="$PWD/socket" --skip-networking \
        --skip-grant-tables --user="$(id -un)" --innodb-buffer-pool-size=256M --innodb-log-file-size=16M "$@" 2>log
    local server=$PID client=(mariadb --no-defaults --socket=socket)
    wait_until "${client[@]}" -e "create database if not exists shop" 2>/dev/null
    "${client[@]}" shop -e "create table if not exists items (id int primary key, name char(100))
        select seq id, 'x' name from seq_1_to_500000"
    start "${client[@]}" shop -e "select count(name) from seq_1_to_1000000000
        straight_join items on id = seq * 7919 % 500000" &>/dev/null
    PID=$server
}

@test "MariaDB gets large_pages, and no change to THP" {
    require_tool mariadbd mariadb
    require_hugetlb 2M 400
    mkdir data
    start_mariadb
    advise_on "$PID"
    stop "$PID"
    assert_equal "$(fix_literals advice.csv)" large_pages=ON
    start_mariadb "--$(fix_literals advice.csv)"
    record_samples "$PID" 2000
    assert_between "$(huge_percent_of --where owner=innodb-buffer-pool)" 95 100
}

@test "reason: hugetlb-pool, where MariaDB's large_pages fell back" {
    require_tool mariadbd mariadb
    require_small_pool
    local size=$((2 * POOL_PAGES + 256))M
    mkdir data
    start_mariadb --large-pages --key-buffer-size=0 --innodb-buffer-pool-{,chunk-}size=$size
    pagesnoop maps -p "$PID" --format csv >maps.csv
    assert_contains "$(csv_cell maps.csv reason page_kind=base | head -n 1)" hugetlb-pool
    # Aria's cache is no buffer pool, and its 62 pages count once.
    assert_equal "$(pagesnoop maps -p "$PID" --limit 100 | grep -c '^InnoDB buffer pool')" 1
    SAMPLES=500 advise_on "$PID"
    local pages held
    # It has them already where the machine's pool had room, and then needs no more for them.
    held=$(awk '/^Size:/ { size = $2 } /^VmFlags:.* ht/ { all += size } END { print all / 2048 }' "/proc/$PID/smaps")
    pages=$(pagesnoop advise -v -i run.data | xargs -d '\n' | grep -oP 'needs +\K[\d,]+(?= +hugetlb)')
    assert_between $(($(head -n 1 <<<"${pages//,/}") + held)) $((POOL_PAGES + 128 + 62)) $((POOL_PAGES + 128 + 150))
}

@test "Node's typed arrays get malloc's setting, and only once" {
    require_tool node
    require_tunable_malloc
    local program='
const cells = new Int32Array(1 << 26).fill(1);
console.log("ready");
for (let state = 1; ; )
    state = (Math.imul(state, 1664525) + cells[state >>> 6]) | 0;'
    start_ready node -e "$program"
    take_fix not-advised
    assert_contains "${LITERALS[*]}" GLIBC_TUNABLES=glibc.malloc.hugetlb=1
    start_ready env "${LITERALS[@]}" node -e "$program"
    assert_cured --where owner=glibc-malloc
    assert_lacks "$(pagesnoop advise -v -i run.data)" "Restart it with"
}

@test "a static array gets a call that works though it is unaligned" {
    start_obstacle 64 static
    take_fix not-advised
    grep -qF "${LITERALS[*]}" "$SOURCE_DIR/tests/workloads/obstacle.c"
    start_obstacle 64 static advise
    advise_on "$PID"
    assert_between "$(huge_percent_of --where variable=table)" 90 100
}

@test "a mapped file is advised and read afresh" {
    start_obstacle 64 "file=$PWD/it is"
    advise_on "$PID"
    stop "$PID"
    [[ $(csv_cell advice.csv reason | head -n 1) == file-backed ]] || skip "needs a file system with large folios"
    assert_contains "$(fix_literals advice.csv | head -n 1)" MADV_HUGEPAGE
    sh -c "$(fix_literals advice.csv | tail -n 1)"
    start_obstacle 64 "file=$PWD/it is" advise
    (($(smaps_bytes "$PID" FilePmdMapped))) || skip "needs a file system with large folios"
    assert_cured --where backing=file
}

@test "memory that was populated before the advice gets a lasting fix" {
    # khugepaged may take a quarter of it at once, and another on its next pass.
    start_obstacle 64 populate advise
    (($(awk '$1 == "thp_fault_fallback" { print $2 }' /proc/vmstat) < 16)) ||
        skip "needs a machine that has not run short of huge pages"
    take_fix populated-early
    assert_contains "$(csv_cell advice.csv fix)" "In place of MAP_POPULATE"
    start_obstacle 64 advise
    assert_cured --where backing=anon
}

@test "guard pages are named, and promote says that they stopped it" {
    require_root
    start_obstacle 64 advise late sparse guarded
    advise_on "$PID"
    assert_equal "$(csv_cell advice.csv reason action=promote | head -n 1)" unaligned+guard-regions
    assert_lacks "$(csv_cell advice.csv fix)" "pagesnoop promote"
    run -0 pagesnoop promote -q -p "$PID" --budget 64M -F 8000 --duration 0.5
    assert_contains "$output" "guard pages split its blocks"
    stop "$PID"
    start_obstacle 64 advise sparse
    assert_cured --where backing=anon
}

@test "holes that userfaultfd serves are named, and not blamed on the memory limit" {
    require_root
    start_obstacle 64 advise late sparse userfaultfd
    assert_equal "$(region_reason)" userfaultfd
    run -0 pagesnoop promote -q -p "$PID" --budget 64M -F 8000 --duration 0.5
    assert_contains "$output" "userfaultfd serves it"
    assert_lacks "$output" "memory limit"
    stop "$PID"
    # With whole blocks filled, a collapse works.
    start_obstacle 64 advise late userfaultfd
    pagesnoop promote -q -p "$PID" --budget 64M -F 8000 --duration 1 >/dev/null
    assert_cured --where backing=anon
}

@test "guard markers are named" {
    start "$WORKLOADS/obstacle" 64 advise late sparse markers idle >printed 2>&1
    wait_for_line '^(ready|MADV_GUARD)' printed
    grep -qs '^VmFlags.* gu' "/proc/$PID/smaps" || skip "needs a kernel that shows guard markers"
    assert_equal "$(REGION=$(awk '{ print $2; exit }' printed) region_reason)" guard-regions
}

# broken_by REASON WORD: root can tell how huge pages were broken, and a collapse mends them.
broken_by() {
    require_root
    start_obstacle 128 advise "$2"
    advise_on "$PID"
    assert_equal "$(csv_cell advice.csv reason action=promote | head -n 1)" "$1"
    assert_contains "$(csv_cell advice.csv fix)" "No restart helps"
}

@test "huge pages that mremap moved are named, and the collapse mends them" {
    broken_by moved moved
    $(fix_literals advice.csv) -q -F 8000 --duration 1 >/dev/null
    assert_between "$(smaps_bytes "$PID" AnonHugePages)" $((100 * MIB)) $((128 * MIB))
}

@test "huge pages that a write after fork split are named" {
    broken_by split copied
}

@test "a setting that is there is not printed again, and one that is partly there is completed" {
    require_tunable_malloc
    start_ready env GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.hugetlb=0 SECRET=swordfish \
        "$WORKLOADS/obstacle" 128 malloc
    take_fix not-advised
    assert_contains "$(csv_cell advice.csv fix)" "had no effect here"
    assert_lacks "$(csv_cell advice.csv fix)" glibc.malloc.hugetlb
    assert_lacks "$(python3 "$SOURCE_DIR/tests/support/inflate.py" run.data | tr -d '\0')" swordfish

    local earlier=glibc.malloc.perturb=0:glibc.malloc.hugetlb=1
    start_ready env GLIBC_TUNABLES=$earlier "$WORKLOADS/obstacle" 256 pieces thread
    take_fix not-advised
    assert_equal "${LITERALS[*]}" :glibc.malloc.top_pad=67108864
    start_ready env "GLIBC_TUNABLES=$earlier${LITERALS[0]}" "$WORKLOADS/obstacle" 256 pieces thread
    assert_cured --where owner=glibc-malloc
}

@test "jemalloc is recognised in a static, stripped program" {
    local archive=/usr/lib/$HOSTTYPE-linux-gnu/libjemalloc.a
    [[ -e $archive ]] || skip "needs libjemalloc-dev"
    cc -O2 -static -s -D_GNU_SOURCE "$SOURCE_DIR/tests/workloads/obstacle.c" "$archive" -pthread -lm -o linked
    cure_by_environment MALLOC_CONF=thp:always '[anon]' ./linked 256 pieces
}

@test "a data file that is only read is collapsed in place, where the kernel can" {
    require_root
    start_obstacle 64 "file=$PWD/data" read-only
    advise_on "$PID"
    assert_equal "$(csv_cell advice.csv reason action=promote | head -n 1)" file-backed
    [[ $(fix_literals advice.csv) == pagesnoop* ]] || skip "needs a file system with large folios"
    assert_contains "$($(fix_literals advice.csv) -F 8000 --duration 1)" "page cache, which is shared"
    assert_cured --where backing=file
}

@test "maps neither maps nor leases the target's files" {
    require_tool strace node
    start_ready node -e 'console.log("ready"); setInterval(() => {}, 1000)'
    strace -fy -o calls -e mmap,fcntl,pread64 pagesnoop maps -p "$PID" >/dev/null
    assert_contains "$(grep pread64 calls)" node
    assert_lacks "$(grep " mmap(" calls)" node
    assert_lacks "$(<calls)" F_SETLEASE
}
