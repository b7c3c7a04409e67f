#!/usr/bin/env bats

load common

@test "a file that perf records reads as perf script reads it" {
    launch TARGET "$KNOWN" two
    local record=(mem record --pid "$TARGET")
    [[ $SOURCE == pebs ]] || record=(record -e ibs_op/cnt_ctl=1/GH -d -W -a)
    # To a pipe, perf would send its data.
    running perf "${record[@]}" --data-page-size --no-buildid --no-bpf-event -- sleep 0.5 >log
    perf script -F tid,addr,weight,data_page_size |
        awk 'BEGIN { size["4K"] = 4096; size["2M"] = 2097152; size["1G"] = 1073741824 }
             $2 != "0" { print $1, "0x" $2, $3, size[$4] }' | sort >theirs
    pagesnoop dump -i perf.data --format csv |
        awk -F, 'NR == 1 { for (i = 1; i <= NF; i++) at[$i] = i; next }
                 $at["address"] { print $at["tid"], $at["address"], $at["latency"] + 0, $at["page_size"] }' |
        sort >ours
    assert_between "$(wc -l <ours)" 200 1000000
    assert_equal "$(diff theirs ours | head)" ""
}
