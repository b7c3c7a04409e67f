# shellcheck shell=bash
# Shared by the tests of the arm64 guests.

# Gives each hugetlb size below 1G room for two regions of 64M.
fill_pools() {
    local size pool
    for size in 64 2048 32768; do
        pool=/sys/kernel/mm/hugepages/hugepages-${size}kB
        [[ ! -d $pool ]] || echo $((256 * 1024 / size)) >"$pool/nr_hugepages"
    done
}

# report_for_host RECORDING OPTION...: tests/vm/run repeats this report on the host, and compares.
report_for_host() {
    cp "$1" /out
    printf '%s\n' report -i "$@" --format json >"/out/$1.arguments"
    pagesnoop report -i "$@" --format json >"/out/$1.json"
}
