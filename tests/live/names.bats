#!/usr/bin/env bats
# The keys variable, function, line and object.

load ../helpers
load ../names

record_faults() {
    pagesnoop record -q --source faults -- "$@"
}

# bats test_tags=accuracy
@test "three global arrays get their variable, function and line within 3 points" {
    require_x86
    pagesnoop record -q --source timer -F 4000 -- "$WORKLOADS/globals" 1.2 >answers
    assert_shares variable function line
}

# bats test_tags=accuracy
@test "names and lines outlive a program's own mount and pid namespaces" {
    require_x86
    require_namespaces
    mkdir inside
    cp "$WORKLOADS/globals" .
    start pagesnoop record -q --source timer -F 4000 -- unshare --mount --pid --fork --kill-child \
        sh -c 'mount -t tmpfs none inside && mv globals inside/app && exec inside/app 1.2 release' \
        >answers
    release_once variable hash_table
    [[ ! -e inside/app ]]
    assert_shares variable function line
}

# bats test_tags=accuracy
@test "variables and functions outlive the binary" {
    require_x86
    cp "$WORKLOADS/globals" app
    pagesnoop record -q --source timer -F 4000 -- ./app 1.2 >answers
    rm app
    assert_shares variable function
}

# bats test_tags=guest
@test "an ordinary user gets names and lines for a binary that was deleted before it ran" {
    become_unprivileged "$WORKLOADS/globals"
    start "${AS_USER[@]}" ./pagesnoop record -q --source faults -- \
        bash -c 'exec 5<globals && rm globals && exec /proc/self/fd/5 0 release'
    release_once variable initialised
    assert_faults_named
    report_by line --where variable=hash_table
    [[ $(csv_cell rows.csv line) == globals.c:* ]]
}

# bats test_tags=accuracy
@test "function shares agree with perf report within 5 points" {
    require_x86
    require_tool perf
    perf record -q -N -e cpu-clock:u -F 2000 -o perf.data -- "$WORKLOADS/globals" 1 >/dev/null
    perf report -i perf.data --stdio --sort symbol >perf.txt 2>/dev/null
    pagesnoop record -q --source timer -F 4000 -- "$WORKLOADS/globals" 1 >/dev/null
    report_by function
    for function in lookup scan_rows allocate; do
        assert_near "$(csv_sum rows.csv percent function=$function)" \
            "$(awk -v name=$function '$3 == name { print $1 + 0 }' perf.txt)" 5
    done
}

@test "names and lines are right however the program was linked" {
    require_tool cc
    for flags in '-fPIE -pie' '-fno-PIE -no-pie' -static -Wl,-z,noseparate-code '-gdwarf-4 -gz' \
        '-Wl,-z,max-page-size=0x200000' '-no-pie -Wl,-Tbss=0x40000000'; do
        echo "with $flags"
        read -ra words <<<"$flags"
        build_globals app "${words[@]}"
        record_faults ./app 0
        assert_faults_named '/app$'
        assert_faults_have_lines
    done
}

@test "lines are found in clang's debug information" {
    require_tool clang
    COMPILER=clang build_globals app
    record_faults ./app 0
    assert_faults_named
    assert_faults_have_lines
}

@test "a shared library's variables and functions are named" {
    require_tool cc
    build_globals libglobals.so -shared -fPIC
    cc -o app -L. -lglobals -Wl,-rpath,"$PWD" # main is in the library too
    record_faults ./app 0
    assert_faults_named '/libglobals.so$'
    assert_faults_have_lines
}

@test "a dlopened library is not confused with the one that had its addresses before" {
    require_tool cc
    build_globals first.so -shared -fPIC -DLIBRARY
    build_globals second.so -shared -fPIC -DLIBRARY -Dhash_table=other_table -Dtouch_pages=other
    record_faults "$WORKLOADS/plugin_host" 0 ./first.so ./second.so
    report_by variable,function,object
    assert_equal "$(csv_sum rows.csv samples variable=hash_table function=touch_pages \
        'object~first.so$')" 4096
    assert_equal "$(csv_sum rows.csv samples variable=other_table function=other \
        'object~second.so$')" 4096
    assert_between "$(csv_sum rows.csv samples function=main variable=)" 4 2100
    assert_equal "$(csv_count rows.csv samples function=main variable~.)" 0
}

@test "a 32-bit program's names are read" {
    require_x86
    require_tool cc
    cat >app.c <<'EOF'
__attribute__((aligned(4096))) volatile char table[100 << 12];
void _start(void)
{
    for (unsigned i = 0; i < sizeof table; i += 4096)
        table[i] = 1;
    __asm__ volatile("int $0x80" : : "a"(1), "b"(0));
}
EOF
    cc -m32 -O1 -g -static -nostdlib -fno-PIE -Wl,--build-id app.c -o app
    ./app || skip "needs a kernel that runs 32-bit programs"
    record_faults ./app
    report_by variable,function,line
    assert_equal "$(csv_sum rows.csv samples variable=table function=_start line=app.c:5)" 100
}

@test "a stripped binary's functions are shown as object+offset, and its variables are unknown" {
    require_tool cc
    for flags in -pie -static-pie; do
        build_globals full -fPIE $flags
        strip -o app full
        record_faults ./app 0
        report_by function,variable
        offset=$(nm full | awk '$3 ~ /^touch_pages/ { sub(/^0+/, "", $1); print $1 }')
        assert_equal "$(csv_sum rows.csv samples "function=app+0x$offset" variable=)" 12352
    done
}

@test "a separate debug file is found by build id, and refused if it is another build's" {
    require_tool cc
    build_globals app
    id=$(build_id_of app)
    debug=debug/.build-id/${id:0:2}/${id:2}.debug
    mkdir -p "${debug%/*}"
    objcopy --only-keep-debug app "$debug"
    strip app
    export PAGESNOOP_DEBUG_PATH=debug
    record_faults ./app 0
    assert_faults_named
    assert_faults_have_lines

    build_globals other -Dhash_table=other_table
    objcopy --only-keep-debug other "$debug"
    record_faults ./app 0
    report_by variable,line --where "object=$PWD/app"
    assert_equal "$(csv_sum rows.csv percent variable= line=)" 100
}

@test "a debug file is found by its link, inside the target's own root" {
    require_tool cc
    require_root
    mkdir -p root/bin root/usr/lib/debug/bin
    build_globals root/bin/app -static
    objcopy --only-keep-debug root/bin/app root/usr/lib/debug/bin/app.debug
    objcopy --strip-all --add-gnu-debuglink=root/usr/lib/debug/bin/app.debug root/bin/app
    ln -s root/release release
    start pagesnoop record -q --source faults -- chroot root /bin/app 0 release
    release_once variable initialised
    assert_faults_named
    assert_faults_have_lines
}

@test "a short-lived program on overlayfs is named" {
    require_namespaces
    mkdir lower upper merged
    cp "$WORKLOADS/globals" lower/app
    run unshare --mount sh -c 'mount -t tmpfs none upper && mkdir upper/files upper/work &&
        mount -t overlay none -o lowerdir=lower,upperdir=upper/files,workdir=upper/work merged ||
        exit 77; pagesnoop record -q --source faults -- merged/app 0'
    ((status != 77)) || skip "needs overlayfs"
    assert_faults_named /merged/app
}

@test "a program that has left its container is found through a process that stays" {
    require_namespaces
    mkdir inside
    cp "$WORKLOADS/globals" .
    mkfifo go
    start pagesnoop record -q --source faults -m 1024 -- unshare --mount sh -c \
        'mount -t tmpfs none inside; cp globals inside/brief; cp globals inside/lasting
         inside/lasting 0 release & read -r _ <go; inside/brief 0; echo over; wait' >log
    wait_until has_row variable initialised
    suspend_process "$PID"
    echo >go
    wait_for_line over log
    kill -CONT "$PID"
    release_once object "$PWD/inside/brief"
    assert_faults_named /brief
}

@test "C++ and Rust names are demangled" {
    require_tool cc
    build_globals app -Dhash_table=_ZN5store5tableE -Dtouch_pages=_ZN5store5CacheIiE4fillEPim \
        -Drow_cache=_ZN3app4ROWS17h0123456789abcdefE -Dfree_list=_RNvCs1234_3app4FREE
    record_faults ./app 0
    report_by variable --where 'function=store::Cache<int>::fill'
    for variable in store::table app::ROWS app::FREE; do
        assert_equal "$(csv_sum rows.csv samples variable=$variable)" 4096
    done
}

@test "lines are stored where that is cheap, and with --lines" {
    require_tool cc
    build_globals app
    record_faults ./app 0
    rm app
    assert_faults_have_lines 2>errors
    run -1 grep /app errors

    build_large_globals app
    pagesnoop record -q --lines --source faults -- ./app 0 >/dev/null
    rm app
    assert_faults_have_lines
}

@test "lines never come from a rebuilt binary, but do from a kept copy" {
    require_tool cc
    build_large_globals app
    record_faults ./app 0
    mkdir kept
    mv app kept
    build_globals app -O1
    report_by line --where variable=hash_table 2>errors
    assert_equal "$(csv_sum rows.csv percent line=)" 100
    assert_contains "$(<errors)" "its build id has changed"
    assert_faults_named
    PAGESNOOP_DEBUG_PATH=kept assert_faults_have_lines
}

@test "a binary without a build id gets its lines while it is recorded" {
    require_tool cc
    build_globals app -Wl,--build-id=none
    record_faults ./app 0
    build_globals app -Wl,--build-id=none -O0
    assert_faults_have_lines
}

@test "perf.data gets functions and lines only from the build that it names" {
    require_tool cc perf
    build_globals app
    perf record -q -N -m 1024 -e minor-faults:u -c 1 -d -o perf.data -- ./app 0
    report_by function,line -i perf.data
    assert_equal "$(csv_sum rows.csv samples function=touch_pages "line=$(faulting_line)")" 12352
    build_globals app -Dtouch_pages=other
    report_by function -i perf.data
    assert_equal "$(csv_count rows.csv samples 'function~touch_pages|other')" 0
}

@test "perf.data without build ids says why it has no names, and the cure works" {
    require_tool cc perf
    build_globals app
    perf record -q -N -m 1024 -e minor-faults:u -c 1 -d -o - -- ./app 0 >perf.data
    assert_contains "$(report_by function -i perf.data 2>&1)" "record with --buildid-mmap"
    perf record -q -N -m 1024 -e minor-faults:u -c 1 -d --buildid-mmap -o - -- ./app 0 >perf.data
    report_by function -i perf.data
    assert_equal "$(csv_sum rows.csv samples function=touch_pages)" 12352
}

@test "lines are found in debug sections of either compression" {
    require_tool objcopy
    for scheme in zlib-gabi zlib-gnu; do
        objcopy --compress-debug-sections=$scheme "$WORKLOADS/globals" app
        pagesnoop record -q --source faults -- ./app 0
        assert_faults_have_lines
    done
}

assert_generated_code_named() {
    report_by function --where 'object=[jit]'
    assert_equal "$(csv_sum rows.csv samples 'function=LazyCompile:*hot app.js:1')" 300
    assert_equal "$(csv_sum rows.csv samples 'function=void Cold.run()')" 100
}

# bats test_tags=accuracy
@test "a JVM's compiled methods and its own C++ functions are named" {
    require_x86
    require_tool java javac
    cat >Sum.java <<'EOF'
public class Sum {
    static long stride(int[] words) {
        long sum = 0;
        for (int i = 0; i < 100000; i++)
            sum += words[(int) (i * 1000003L % words.length)];
        return sum;
    }

    public static void main(String[] arguments) {
        int[] words = new int[8 << 20];
        long sum = 0;
        for (int round = 0; round < 300; round++)
            sum += stride(words);
        System.exit((int) sum);
    }
}
EOF
    javac Sum.java
    pagesnoop record -q --source timer -F 4000 -- \
        java -Xbatch -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit Sum
    report_by pid
    rm "/tmp/perf-$(csv_cell rows.csv pid).map"
    report_by function,object
    assert_between "$(csv_sum rows.csv samples 'function=long Sum.stride(int[])')" 20 1e6
    assert_between "$(csv_sum rows.csv samples function~:: object~libjvm)" 1 1e6
}

@test "generated code is named from a perf map that is written at exit" {
    become_unprivileged "$WORKLOADS/jit"
    start "${AS_USER[@]}" ./pagesnoop record -q --source faults -- ./jit /tmp/perf-%d.map release
    release_once object '[jit]'
    report_by pid
    rm "/tmp/perf-$(csv_cell rows.csv pid).map"
    assert_generated_code_named
}

@test "a few hot instructions without a perf map get the option that makes one" {
    start pagesnoop record -q --source faults -- "$WORKLOADS/jit" elsewhere.map release
    release_once object '[jit]'
    run -0 pagesnoop report --by function
    assert_contains "$output" "have its runtime write /tmp/perf-PID.map"
    assert_lacks "$output" node
}

@test "a container's perf map is found under its inner pid in its own /tmp" {
    require_namespaces
    cp "$WORKLOADS/jit" .
    start pagesnoop record -q --source faults -- unshare --mount --pid --fork --kill-child sh -c \
        'mount -t tmpfs none /tmp && exec ./jit /tmp/perf-1.map release'
    release_once object '[jit]'
    assert_generated_code_named
}

@test "kernel functions are named" {
    require_root
    [[ $(head -n 5000 /proc/kallsyms | tail -n 1) != 0000000000000000* ]] ||
        skip "needs the kernel's addresses"
    pagesnoop record -q --source faults --kernel -- dd if=/dev/zero of=/dev/null bs=1M count=1
    report_by function --where 'object=[kernel]'
    assert_between "$(csv_sum rows.csv samples 'function~clear_user|stos|read_zero|clear_page')" \
        200 300
}
