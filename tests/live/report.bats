#!/usr/bin/env bats
# report and dump on recordings with known contents; see support/recordings.py.

load ../helpers

setup_file() {
    python3 "$SOURCE_DIR/tests/support/recordings.py" "$BATS_FILE_TMPDIR"
}

setup() {
    common_setup
    DATA=$BATS_FILE_TMPDIR
    cp "$DATA/server.data" pagesnoop.data
    unset COLUMNS
}

FIGURES=samples,percent,pages,huge_percent,tlb_misses,mean_latency,tlb_miss_percent

csv() {
    pagesnoop report --format csv "$@" 2>/dev/null
}

# assert_rows TEXT LINE...
assert_rows() {
    assert_equal "$1" "$(printf '%s\n' "${@:2}")"
}

selected() {
    pagesnoop report --format json "$@" 2>/dev/null | jq .summary.selected
}

@test "CSV is by page size, with the unknown as empty cells and last among equals" {
    assert_rows "$(csv)" "page_size,page_kind,$FIGURES" 4096,base,400,50.0,151,0.0,,, \
        2097152,thp,200,25.0,1,100.0,,, 1073741824,hugetlb,100,12.5,1,100.0,,, ,,100,12.5,,,,,
    assert_equal "$(csv --by-page-size)" "$(csv)"
}

@test "a mapping shows its widest extent, and a shared one the lowest pid's addresses" {
    assert_rows "$(csv --by mapping)" "pid,mapping,start,end,$FIGURES" \
        '100,[heap],0x40000000,0x44000000,600,75.0,151,40.0,,,' \
        '99,/SYSV00000051,0x200000000,0x240000000,100,12.5,1,100.0,,,' \
        '100,[stack],0x80000000,0x80800000,100,12.5,1,0.0,,,'
    assert_rows "$(csv --by block --where backing=shmem)" "pid,block,$FIGURES" \
        99,0x200000000,100,100.0,1,100.0,,,
}

@test "the key pid splits a shared object, and keys keep the order typed" {
    assert_rows "$(csv --by page,pid --where backing=shmem)" "page,pid,$FIGURES" \
        0x100000000,100,60,60.0,1,100.0,,, 0x200000000,99,40,40.0,1,100.0,,,
    assert_equal "$(csv --by Page_Size,op,op --by MAPPING | head -n1)" \
        "pid,page_size,op,mapping,start,end,$FIGURES"
}

@test "functions have names that came late, or else their object and offset, also from a pipe" {
    local expected=("function,$FIGURES" "lookup,500,62.5,151,0.0,,," "server+0x20,200,25.0,1,100.0,,,"
        "compiled_late,100,12.5,1,100.0,,,")
    assert_rows "$(csv --by function)" "${expected[@]}"
    assert_rows "$(csv --by function -i <(cat pagesnoop.data))" "${expected[@]}"
    pagesnoop dump --format csv --where function=compiled_late -i - < <(cat pagesnoop.data) >out
    assert_equal "$(csv_count out op op=store)/$(csv_count out op)" 100/100
}

@test "a mapping that was named late has that name in filters, dump and diff" {
    cp "$DATA/renamed.data" pagesnoop.data
    assert_equal "$(selected --where mapping=heap)" 5
    assert_equal "$(selected --where mapping=heap -i <(cat pagesnoop.data))" 5
    pagesnoop dump --format csv >out
    assert_equal "$(csv_count out mapping 'mapping=[heap]')" 5
    pagesnoop diff pagesnoop.data pagesnoop.data --by mapping --format csv >out
    assert_equal "$(csv_cell out mapping)" '[heap]'
    # dump follows a pipe, so there the name holds from when it is known.
    pagesnoop dump --format csv --where mapping=heap -i <(cat pagesnoop.data) >out
    assert_equal "$(csv_count out mapping)" 2
}

@test "the summary counts every sample and gives both huge-page shares" {
    pagesnoop report --format json >out.json
    jq -e '.summary | .source == "timer" and .duration == 4 and .samples == 1000 and
        .addressed == 780 and .lost == 0 and .throttled == 0 and .complete and .user_time == 1 and
        .system_time == 0 and .faults == 7 and .dtlb_misses == null and
        .unaddressed == {no_access: 160, mapping_only: 20, clobbered: 40, segment: 0, undecodable: 0,
            unreported: 0}
        and .huge_percent == 42.8571 and .huge_percent_large == 50' out.json
    jq -e '.rows[3] | .page_size == null and .samples == 100 and .huge_percent == null' out.json
}

@test "faults have no huge-page share" {
    pagesnoop report -i "$DATA/faults.data" --format json | jq -e '
        [.summary.huge_percent, .summary.huge_percent_large, .rows[].huge_percent] | all(. == null)'
}

@test "the vDSO is each process's own, and counts as user memory" {
    assert_rows "$(csv -i "$DATA/vdso.data" --by page --where mapping=vdso)" "pid,page,$FIGURES" \
        100,0x200000000,3,60.0,1,0.0,,, 200,0x200000000,2,40.0,1,0.0,,,
    pagesnoop report -i "$DATA/vdso.data" --format json | jq -e '.summary.huge_percent == 50'
}

@test "events stay apart, shares follow periods, and losses are reported" {
    run --separate-stderr pagesnoop report -i "$DATA/events.data" --by op --format csv
    assert_rows "$output" "op,event,$FIGURES" load,loads,4,100.0,1,0.0,3,300.0,30.0 \
        store,stores,5,100.0,1,0.0,,,
    # shellcheck disable=SC2154
    assert_contains "$stderr" "12 records were lost"
    assert_contains "$stderr" "throttled sampling 2 times"
    csv -i "$DATA/events.data" --by level >out
    assert_equal "$(csv_cell out percent level=l1)" 70.0
}

@test "sizes come from the recording's machine" {
    assert_rows "$(csv -i "$DATA/16k.data" --by block,page-size)" "pid,block,page_size,$FIGURES" \
        100,0x40000000,16384,4,50.0,4,0.0,,, 100,0x42000000,16384,4,50.0,4,0.0,,,
}

@test "filters select by value, range and time" {
    assert_equal "$(selected --where page-size=2m,1GiB)" 300
    assert_equal "$(selected --where 'page_size!=4K,unknown')" 300
    assert_equal "$(selected --where page-size=unknown)" 100
    assert_equal "$(selected --where mapping=heap --where 'variable!=table')" 300
    assert_equal "$(selected --where 'mapping=SysV segment 0x00000051 (hugetlb)')" 100
    assert_equal "$(selected --where op==store --where event=CPU_CLOCK)" 100
    assert_equal "$(selected --where cgroup=db.slice)" 40
    assert_equal "$(selected --where 'pid=99 7')" 40
    assert_equal "$(selected --where cpu=0-1)" 800
    assert_equal "$(selected --where block=0x40200123)" 200
    assert_equal "$(selected --where line=table.c:88 --where object=server)" 500
    assert_equal "$(selected --range 0x40000000-0x40001000)" 2
    assert_equal "$(selected --range 100000000-)" 100
    assert_equal "$(selected --time 1-3s)" 400
    assert_equal "$(selected --time -1000ms)" 200
    assert_equal "$(selected --where time=2 --interval 2)" 400
}

@test "--interval adds the key time" {
    csv --by op --where op=store --interval 2s >out
    assert_rows "$(cut -d, -f1-4 out)" time,op,samples,percent 0.0,store,50,50.0 2.0,store,50,50.0
    assert_equal "$(csv --by time | wc -l)" 5
}

@test "--sort and --limit order and shorten, and text says what it left out" {
    assert_rows "$(csv --sort page-size:desc --limit 2 | cut -d, -f1)" page_size 1073741824 2097152
    assert_rows "$(csv --by mapping --sort huge_percent | cut -d, -f2)" mapping /SYSV00000051 \
        '[heap]' '[stack]'
    assert_contains "$(pagesnoop report --by page)" "and 134 more rows"
    assert_lacks "$(pagesnoop report --by page --limit 0)" "more rows"
    assert_equal "$(csv --by page | wc -l)" 155
}

@test "--require-huge judges large mappings, and counts all that is unknown against them" {
    run -0 pagesnoop report --require-huge 36.9
    assert_contains "$output" "42.9% of large mappings' samples are on huge pages"
    run -3 pagesnoop report --require-huge 37.1%
    assert_contains "$output" "cannot be told: from 37.0% to 63.0%"
    run -3 pagesnoop report --require-huge 64
    assert_contains "$output" "64 is not met: 42.9% of"
    run -0 pagesnoop report --require-huge 60 --where backing=shmem
    run -3 pagesnoop report --require-huge 0 --where mapping=stack
    assert_contains "$output" "nothing to judge"
    run -3 pagesnoop report --require-huge 0 -i "$DATA/asleep.data"
    run -2 pagesnoop report --require-huge 1 -i "$DATA/faults.data"
    assert_contains "$output" "cannot judge a recording of faults"
}

@test "the overview fits one screen and says what the samples mean" {
    COLUMNS=80 run --separate-stderr pagesnoop report
    assert_between "$(wc -l <<<"$output")" 10 24
    assert_contains "$output" "CPU time spent on memory accesses"
    assert_contains "$output" "780 with an address (78% of all CPU time), 220 without, 0 lost"
    assert_contains "$output" "160 no memory access"
    assert_contains "$output" "42.9% went to huge pages; 50.0% within mappings"
    grep 'heap .* 64M' <<<"$output"
    assert_contains "$stderr" "6.0% of the samples are accesses whose address could not be"
    assert_contains "$stderr" "4.0% in compiled_late of server"
}

@test "the overview has a row for each owner, and counts a shared object once" {
    COLUMNS=120 pagesnoop report | sed 's/[^ -~]//g; s/#//g' | tr -s ' ' >out
    grep -x 'heap - 64M 75.0% 4K 50%, 2M 33%, unknown 17%' out
    grep -x 'SysV segment 0x00000051 (hugetlb) 2 processes 1G 12.5% 1G' out
    assert_lacks "$(<out)" PAGES
    assert_contains "$(pagesnoop report --sort start)" 0x40000000
}

@test "sampled pages are not passed off as the working set" {
    pagesnoop report --by page-size >out
    grep '4K .* over 151' out
    run -1 grep '2M .* over' out
}

@test "a line gets its own share of what its function built" {
    python3 -B "$SOURCE_DIR/tests/support/stack_recordings.py" built >pagesnoop.data
    assert_contains "$(pagesnoop report)" "100% heap built by load (60% at load.c:10)"
}

@test "a field that takes few samples stays with the hot ones" {
    python3 -B "$SOURCE_DIR/tests/support/stack_recordings.py" wide >pagesnoop.data
    assert_contains "$(pagesnoop report --by type --where type=order)" "those 16 bytes would need 1/12"
}

@test "HTML's time axis starts with the interval that a single time selects" {
    assert_contains "$(pagesnoop report --format html --where time=2.5)" '"startTime":2.0,'
}

@test "text and HTML say whose a .bss is" {
    cp "$DATA/globals.data" pagesnoop.data
    pagesnoop report >out
    grep '^server \.bss .* 75\.0%' out
    grep '^libz\.so\.1 \.bss .* 25\.0%' out
    # Once in the table and once in the heat map.
    assert_equal "$(pagesnoop report --format html | grep -o '"server \.bss"' | wc -l)" 2
    assert_equal "$(selected --where mapping=.bss)" 4
}

@test "text fits the width, and has colour and UTF-8 only where they are wanted" {
    local width
    for width in 50 60 80 200; do
        assert_between "$(COLUMNS=$width pagesnoop report | wc -L)" 40 "$width"
    done
    assert_contains "$(COLUMNS=200 pagesnoop report)" "SysV segment 0x00000051 (hugetlb)"
    assert_lacks "$(pagesnoop report)" $'\e'
    assert_contains "$(pagesnoop report --color always)" $'\e[32m2M'
    assert_lacks "$(csv --color always)" $'\e'
    LC_ALL=C pagesnoop report -i "$DATA/names.data" >out
    LC_ALL=C run -1 grep '[^ -~]' out
}

@test "a target that slept is said to have" {
    run -0 pagesnoop report -i "$DATA/asleep.data"
    assert_contains "$output" "The target slept"
    assert_equal "$(csv -i "$DATA/asleep.data")" "page_size,page_kind,$FIGURES"
    assert_contains "$(pagesnoop report --where comm=nobody)" "No sample passes the filters"
}

@test "the sentences claim no more than is known" {
    assert_contains "$(pagesnoop report -i "$DATA/unsized.data")" \
        "within mappings large enough to use them, no size is known"
    assert_contains "$(pagesnoop report -i "$DATA/vdso.data")" "no sample is known to be in a mapping"
    assert_contains "$(pagesnoop report -i "$DATA/unsampled.data")" "sampled in 1.0 s of CPU time"
    assert_contains "$(pagesnoop report -i "$DATA/events.data")" \
        "the sampled loads, or of the sampled stores"
}

@test "a real target that slept is said to have, too" {
    require_x86
    pagesnoop record -- sleep 1
    assert_contains "$(pagesnoop report)" "The target slept"
}

@test "names stay harmless in every format" {
    local names=('"a,""b""\x0ac"' '\x1b[2J<script>' '\x3d1+1' '\xff\x5c' 'grüß\xe2\x80\xae')
    csv -i "$DATA/names.data" --by comm >out
    assert_rows "$(sed -E 's/(,[^,]*){7}$//' out)" comm "${names[@]}"
    pagesnoop report -i "$DATA/names.data" --by comm --format json >out.json
    assert_rows "$(jq -r '.rows[].comm' out.json)" 'a,"b"\x0ac' "${names[@]:1}"
    run -0 pagesnoop report -i "$DATA/names.data" --by comm,mapping
    assert_lacks "$output" $'\e'
    run -0 pagesnoop dump -i "$DATA/names.data"
    assert_lacks "$output" $'\e'
    assert_equal "$(selected -i "$DATA/names.data" --where 'comm=a\,"b"\x0ac,\x3d1+1')" 16
}

@test "dump prints each sample that has an address" {
    local header=time,event,pid,tid,comm,cgroup,cpu,ip,address,mapping,page_size,page_kind
    pagesnoop dump --format csv >out
    assert_rows "$(head -n2 out)" \
        "$header,op,level,tlb,latency,tlb_latency,accuracy,period,offset,function,variable" \
        '0.0,cpu-clock,100,100,server,,0,,0x40000000,[heap],4096,base,load,,,,,decoded,1000000,0x0,lookup,table'
    assert_equal "$(csv_count out time)" 780
    assert_equal "$(pagesnoop dump | wc -l)" 781
    pagesnoop dump --format json -i "$DATA/events.data" --where tlb=miss | jq -e '
        .summary.samples == 9 and (.rows | length) == 3 and
        (.rows[0] | .address == "0x40000000" and .latency == 300 and .tlb_latency == 40)'
    pagesnoop dump --format json -i "$DATA/asleep.data" | jq -e '.rows == []'
    pagesnoop dump --format json --where pid=1 | jq -e '.rows == []'
}

@test "an interrupt that ends the recorder in a pipeline does not end the report" {
    mkfifo pipe
    start pagesnoop dump -i pipe --format csv >out
    {
        head -c -20 pagesnoop.data
        wait_for_line heap out
        kill -INT "$PID"
        tail -c 20 pagesnoop.data
    } >pipe
    finish "$PID"
    assert_equal "$status/$(csv_count out time)" 0/780
}

@test "wrong usage names the cure and exits with 2" {
    run -2 pagesnoop report --by pagesize
    assert_contains "$output" "did you mean 'page-size'"
    assert_contains "$output" "cacheline"
    run -2 pagesnoop report --by dso
    assert_contains "$output" "is 'object' here"
    run -2 pagesnoop report --sort comm
    assert_contains "$output" "huge_percent"
    run -2 pagesnoop report --where level=l9
    assert_contains "$output" "remote-ram"
    run -2 pagesnoop report --time 5-2
    run -2 pagesnoop report --interval 0
    run -2 pagesnoop report one.data two.data
    run -2 pagesnoop dump --format html
    run -2 pagesnoop report -o ./pagesnoop.data
    cmp pagesnoop.data "$DATA/server.data"
}

@test "an input that is no recording fails, and leaves the output file as it was" {
    echo "some words" >notes
    : >empty
    echo before >out
    local input
    for input in missing notes empty .; do
        run -1 pagesnoop report -i "$input" -o out
        assert_contains "$output" "$input"
        run -1 pagesnoop dump -i "$input" -o new
    done
    assert_contains "$(pagesnoop report notes 2>&1)" "not a pagesnoop recording"
    assert_equal "$(<out)" before
    assert_rows "$(find . -type f | sort)" ./empty ./notes ./out ./pagesnoop.data
}

@test "the output never replaces the recording on standard input" {
    run -2 bash -c "pagesnoop report -i - -o pagesnoop.data <pagesnoop.data"
    cmp pagesnoop.data "$DATA/server.data"
}

@test "a failed write is an error, and a closed pipe is quiet" {
    local command
    for command in report dump; do
        run -1 bash -c "pagesnoop $command --format json >/dev/full"
        assert_contains "$output" "No space left on device"
    done
    run -0 bash -c "pagesnoop dump --format json | head -n1"
    assert_equal "$output" "{"
    run -0 bash -c "trap '' PIPE; pagesnoop dump --format json | head -n1"
    assert_equal "$output" "{"
}

@test "the overview leads on to advise only with the samples that it takes" {
    require_tool python3
    for count in 499 500; do
        PYTHONPATH=$SOURCE_DIR/tests/support python3 -B - $count >$count.data <<'EOF'
from recordings import *
heap = fact("mapping", id=1, process=1, start=G, end=2 * G, name="[heap]", backing=1, bulk=2)
rows = run(int(sys.argv[1]), G, M, mapping=1, page_shift=12, page_kind=1)
sys.stdout.buffer.write(start() + facts(heap) + samples(rows) + end())
EOF
    done
    assert_contains "$(pagesnoop report -i 500.data)" "pagesnoop advise -i 500.data"
    assert_lacks "$(pagesnoop report -i 499.data)" "pagesnoop advise"
}
