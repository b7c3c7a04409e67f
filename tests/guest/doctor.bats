# doctor under the system settings that lock an ordinary user out.

load ../helpers

PARANOID=/proc/sys/kernel/perf_event_paranoid
MLOCK=/proc/sys/kernel/perf_event_mlock_kb

setup() {
    in_guest || skip "needs a guest"
    common_setup
    paranoid=$(<"$PARANOID")
    mlock=$(<"$MLOCK")
    become_unprivileged
}

teardown() {
    if in_guest; then
        echo "$paranoid" >"$PARANOID"
        echo "$mlock" >"$MLOCK"
    fi
    common_teardown
}

@test "doctor: Debian's paranoid level 3 asks for CAP_SYS_ADMIN" {
    echo 3 >"$PARANOID"
    "${AS_USER[@]}" --inh-caps=+perfmon --ambient-caps=+perfmon ./pagesnoop doctor --format csv \
        >doctor.csv
    assert_equal "$(csv_cell doctor.csv detail check=capabilities)" CAP_PERFMON
    assert_contains "$(csv_cell doctor.csv fix check=source/faults status=unusable)" \
        "CAP_SYS_ADMIN, or run \`sudo sysctl kernel.perf_event_paranoid=2\`"
}

@test "doctor: no locked memory makes every source unusable" {
    echo 0 >"$MLOCK"
    prlimit --memlock=0 "${AS_USER[@]}" ./pagesnoop doctor --format csv >doctor.csv
    assert_contains "$(csv_cell doctor.csv detail check=source/faults status=unusable)" \
        "locked memory"
    assert_contains "$(csv_cell doctor.csv fix check=system-wide)" "paranoid=0"
}
