# shellcheck shell=bash
# A throwaway PostgreSQL server that listens only on a Unix socket in a folder of its own:
#
#   load ../postgres
#   teardown() { postgres_teardown; common_teardown; }
#
#   require_postgres
#   postgres_start shared_buffers=128MB huge_pages=off   # sets POSTGRES_PID, PGHOST and so on
#   postgres_fill 5                                      # pgbench's tables, 15 MB a unit
#   start pgbench --select-only --time=60                # psql and pgbench now reach this server
#   postgres_stop                                        # the next postgres_start keeps the data
#
# Outside bats, set POSTGRES_BIN with postgres_find instead of calling require_postgres.

# Debian keeps the server's programs off the PATH.
postgres_find() {
    local initdb
    for initdb in "$(command -v initdb)" /usr/lib/postgresql/*/bin/initdb; do
        [[ ! -x $initdb ]] || POSTGRES_BIN=$(dirname "$(realpath "$initdb")")
    done
    [[ -n ${POSTGRES_BIN-} ]]
}

require_postgres() {
    postgres_find || skip "needs PostgreSQL"
}

# The server refuses to run as root.
as_postgres_owner() (
    cd "$POSTGRES_DIR" || exit
    ((EUID != 0)) || set -- setpriv --reuid=65534 --regid=65534 --clear-groups "$@"
    exec "$@" 3>&- 4>&-
)

postgres_create() {
    POSTGRES_DIR=$(mktemp -d /tmp/pagesnoop-postgres.XXXXXX)
    ((EUID != 0)) || chown 65534:65534 "$POSTGRES_DIR"
    # Settings that the caller has for another server must not lead the clients there.
    unset "${!PG@}"
    export PATH=$POSTGRES_BIN:$PATH PGHOST=$POSTGRES_DIR PGUSER=tester PGDATABASE=postgres
    as_postgres_owner initdb --pgdata=data --username=tester --auth=trust --no-sync --no-locale \
        >/dev/null || return
    # By default it would take the hugetlb pages that another test counts on.
    echo 'huge_pages = off' >>"$POSTGRES_DIR/data/postgresql.conf"
}

# postgres_start [SETTING=VALUE...]: returns once the server accepts connections.
# shellcheck disable=SC2034
postgres_start() {
    [[ -n ${POSTGRES_DIR-} ]] || postgres_create || return
    local setting options=()
    for setting in listen_addresses= "unix_socket_directories=$POSTGRES_DIR" fsync=off \
        autovacuum=off "$@"; do
        options+=(--options="-c $setting")
    done
    if ! as_postgres_owner pg_ctl start --pgdata=data --log=log --silent --wait "${options[@]}"; then
        cat "$POSTGRES_DIR/log" >&2
        return 1
    fi
    read -r POSTGRES_PID <"$POSTGRES_DIR/data/postmaster.pid"
}

# postgres_fill SCALE
postgres_fill() {
    pgbench --initialize --quiet --unlogged-tables --scale="$1" 2>"$POSTGRES_DIR/fill.log" ||
        { cat "$POSTGRES_DIR/fill.log" >&2 && return 1; }
}

# postgres_stop [MODE]
postgres_stop() {
    [[ ! -e $POSTGRES_DIR/data/postmaster.pid ]] ||
        as_postgres_owner pg_ctl stop --pgdata=data --mode="${1:-fast}" --silent --wait
}

postgres_teardown() {
    [[ -n ${POSTGRES_DIR-} ]] || return 0
    postgres_stop immediate
    rm -rf "$POSTGRES_DIR"
    unset POSTGRES_DIR
}
