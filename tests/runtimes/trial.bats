#!/usr/bin/env bats
# The guide's trials of real servers, as it prints them. Each takes about a minute:
#   ./dev test tests/runtimes/trial.bats
# TRIAL_OPTIONS replaces the short length, and TRIAL_RESULTS names a folder that keeps the results.

load ../helpers
load ../postgres

setup() {
    require_root
    # PostgreSQL's user must get in.
    become_unprivileged
}

# try_as_in_guide WORD: runs the guide's command that has the word, and leaves trial.csv.
try_as_in_guide() {
    local line
    line=$(sed -e ':a' -e '/\\$/ { N; s/\\\n//; ba }' "$SOURCE_DIR/docs/guide.md" | grep "^pagesnoop trial .*$1")
    eval "${line/trial/trial -q --format csv ${TRIAL_OPTIONS---runs 3}}" >trial.csv
    [[ -z ${TRIAL_RESULTS-} ]] || cp trial.csv "$TRIAL_RESULTS/$1.csv"
}

# assert_timed VARIANT
assert_timed() {
    local column
    for column in speedup latency_ratio cpu_ratio memory_ratio; do
        assert_between "$(csv_cell trial.csv $column "variant=$1" measure=rate)" 0.2 5
    done
}

@test "PostgreSQL under pgbench" {
    require_postgres
    id postgres || skip "needs the user postgres"
    # So --reserve leaves the machine as it is. tests/guest/trial.bats has it grow the pool.
    require_hugetlb 2M 80
    unset "${!PG@}"
    PATH=$POSTGRES_BIN:$PATH
    local owner=(setpriv --reuid=postgres --regid=postgres --init-groups)
    "${owner[@]}" initdb -D data --no-sync --auth=trust
    printf '%s\n' "shared_buffers = 128MB" "huge_pages = off" "fsync = off" >>data/postgresql.conf
    start "${owner[@]}" postgres -D data -h '' -k "$PWD"
    wait_until pg_isready -h "$PWD"
    pgbench -h "$PWD" -U postgres --initialize --quiet --scale=5 postgres
    kill -INT "$PID"
    finish "$PID"
    try_as_in_guide pgbench
    assert_timed postgresql
    # Each new backend faults the buffers in, page by page.
    (($(csv_cell trial.csv faults variant=postgresql) < $(csv_cell trial.csv faults variant=as-is)))
    assert_contains "$(csv_cell trial.csv fix variant=postgresql)" "-c 'huge_pages=on'"
    [[ ! -e data/postmaster.pid ]]
}

@test "MariaDB under sysbench" {
    require_tool mariadbd mariadb mariadb-install-db sysbench
    require_hugetlb 2M 600
    mariadb-install-db --no-defaults --user=root --datadir="$PWD/data" --skip-test-db
    start mariadbd --no-defaults --user=root --datadir="$PWD/data" --socket="$PWD/sock" \
        --skip-networking --innodb-buffer-pool-size=512M
    wait_until mariadb -S sock -e 'create database sbtest'
    sysbench oltp_read_only --mysql-socket=sock --mysql-user=root --table-size=1000000 prepare
    kill "$PID"
    finish "$PID"
    try_as_in_guide sysbench
    assert_timed innodb
    assert_contains "$(csv_cell trial.csv fix variant=innodb)" --large-pages
}

@test "Redis under redis-benchmark" {
    require_tool redis-server redis-cli redis-benchmark
    try_as_in_guide redis-benchmark
    assert_timed redis
    assert_between "$(csv_cell trial.csv huge_percent variant=promoted)" 10 100
    assert_between "$(csv_cell trial.csv huge_percent variant=redis)" 10 100
    assert_contains "$(csv_cell trial.csv fix variant=redis)" "--disable-thp no"
    [[ ! -e sock ]]
}
