# shellcheck shell=bash
# shellcheck disable=SC2034
# For the tests of maps, advise and promote: `load ../advice`, after the helpers.

THP=/sys/kernel/mm/transparent_hugepage
MIB=$((1 << 20))

# start_ready COMMAND...: starts it, with its output in the file "printed", and waits for "ready".
# Sets REGION and REGION_END if it printed them.
start_ready() {
    rm -f printed
    start "$@" >printed 2>&1
    wait_for_line '^ready' printed
    read -r _ REGION REGION_END < <(grep '^region' printed) || true
}

start_obstacle() {
    start_ready "$WORKLOADS/obstacle" "$@"
}

require_madvise_mode() {
    grep -qs '\[madvise\]' $THP/enabled || skip "needs THP in madvise mode"
}

require_shmem_never() {
    grep -qs '\[never\]' $THP/shmem_enabled || skip "needs shmem_enabled=never"
}

# smaps_bytes PID FIELD...: the sum of those fields over all mappings.
smaps_bytes() {
    local IFS='|'
    awk -v fields="^(${*:2}):" '$1 ~ fields { sum += $2 } END { printf "%.0f\n", sum * 1024 }' \
        "/proc/$1/smaps"
}

# What maps says of the base pages of the workload's region.
region_reason() {
    pagesnoop maps -p "$PID" --format csv >maps.csv
    csv_cell maps.csv reason "pid=$PID" "start=$REGION" page_kind=base
}

# fix_literals FILE: what the fix of the first row says to run or set, one a line.
fix_literals() {
    csv_cell "$1" fix action=promote | head -n 1 | awk -F '`' '{
        for (i = 2; i <= NF; i += 2) print $i
    }'
}

# covered FILE ADDRESSES [KEY=VALUE...]: how many of the addresses, one a line, lie in those rows.
covered() {
    # User addresses have at most 48 bits, which awk's numbers hold exactly.
    paste <(csv_cell "$1" start "${@:3}") <(csv_cell "$1" end "${@:3}") | awk -v list="${2//$'\n'/ }" '
        function number(hex,    i, n) {
            for (i = 3; i <= length(hex); i++)
                n = n * 16 + index("0123456789abcdef", substr(hex, i, 1)) - 1
            return n
        }
        BEGIN { split(list, addresses) }
        { for (i in addresses) count += number(addresses[i]) >= number($1) && number(addresses[i]) < number($2) }
        END { print count + 0 }'
}

# record_samples PID COUNT: records to run.data, for the CPU time that is worth twice that many samples.
record_samples() {
    record_for "$(($2 / 4))e-3" "$1" -F 8000 -o run.data
    assert_between "$(pagesnoop report -q -i run.data --format json | jq .summary.samples)" "$2" 1e9
}

# advise_on PID [OPTION...]: leaves run.data, and the advice in advice.csv.
advise_on() {
    record_samples "$1" "${SAMPLES:-2000}"
    pagesnoop advise -q -i run.data --format csv "${@:2}" >advice.csv
}

# huge_percent_of FILTER...: of the samples of run.data that pass; unknown sizes count as not huge.
huge_percent_of() {
    pagesnoop report -q -i run.data --by page-kind --format csv "$@" >kinds.csv
    csv_sum kinds.csv percent 'page_kind~^(thp|hugetlb)$'
}
