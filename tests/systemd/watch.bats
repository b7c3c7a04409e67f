#!/usr/bin/env bats
# The unit pagesnoop-watch@ under a real systemd: ./dev test-vm -k 6.12-systemd

load ../helpers
load ../advice

setup_file() {
    [[ ${PAGESNOOP_GUEST-} == *-systemd ]] || skip "needs a guest with systemd"
    cp "$PAGESNOOP" /usr/bin
    cp "$SOURCE_DIR"/systemd/* /lib/systemd/system
    # Debian's default, and the strictest.
    echo 3 >/proc/sys/kernel/perf_event_paranoid
}

teardown() {
    journalctl --no-pager -o cat -u pagesnoop-watch@table | tail -n 30
    systemctl disable --now pagesnoop-watch@table
    systemctl stop table
    common_teardown
}

# serve WORD...: runs the workload as another user's service, and watches that.
serve() {
    printf '%s\n' '[Service]' User=user Environment=PAGESNOOP_GUEST=1 Restart=always \
        "ExecStart=$WORKLOADS/shifting 128 $*" >/etc/systemd/system/table.service
    systemctl daemon-reload
    systemctl start table
    systemctl enable --now pagesnoop-watch@table
}

main_pid() {
    systemctl show --value -p MainPID "$1"
}

# has_huge FIELD LEAST_MEGABYTES [OLD_PID]
has_huge() {
    local pid
    pid=$(main_pid table)
    ((pid && pid != ${3-0} && $(smaps_bytes "$pid" "$1") >= $2 * MIB))
}

@test "enabling the unit is the whole set-up, and it survives a restart and a crash of the service" {
    serve
    wait_until has_huge AnonHugePages 24
    assert_between "$(awk '$1 == "Uid:" { print $2 }' "/proc/$(main_pid pagesnoop-watch@table)/status")" 1 65535
    local pid
    pid=$(main_pid table)
    systemctl restart table
    wait_until has_huge AnonHugePages 24 "$pid"
    pid=$(main_pid table)
    kill -KILL "$pid"
    wait_until has_huge AnonHugePages 24 "$pid"
    systemctl stop table
    run -3 systemctl is-active pagesnoop-watch@table
    assert_equal "$output" inactive
    systemctl start table
    wait_until has_huge AnonHugePages 24
}

@test "the unit takes its options from a file, and may change shared memory" {
    mkdir -p /etc/pagesnoop
    echo 'OPTIONS=--budget 16M' >/etc/pagesnoop/table.conf
    serve shared
    wait_until has_huge ShmemPmdMapped 16
    assert_equal "$(smaps_bytes "$(main_pid table)" ShmemPmdMapped)" $((16 * MIB))
}
