"""What promote --watch gains and costs: three copies of each program take turns.

One stays on base pages, one is watched, and in the third every block with a page in it is collapsed
before each turn, which is what THP "always" comes to. PROGRAMS=go,redis picks some.
Put Go 1.22 or later on PATH: an older one asks for huge pages by itself.
"""

import contextlib
import csv
import ctypes
import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

from measure import BUILD, median_interval
from rows import row
from servers import output_of

TESTS = Path(__file__).resolve().parents[1]
ROUNDS = int(os.environ.get("ROUNDS", 16))
TURN_SECONDS = 0.2
MORE_SETTLING_SECONDS = {"postgres": 12}  # it switches often, and so gets few samples
BLOCK = 2 << 20
MIB = 1 << 20


@contextlib.contextmanager
def started(*command, **streams):
    with subprocess.Popen([*map(str, command)], text=True, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def counting(*command, lead=""):
    """A program that counts its work in the file that its last argument names."""

    @contextlib.contextmanager
    def start(name):
        counter = Path(name).resolve()
        with started(*command, f"{lead}{counter}", stdout=subprocess.PIPE) as process:
            next(line for line in process.stdout if line == "ready\n")
            process.send_signal(signal.SIGSTOP)

            def turn(seconds):
                before, began = int(counter.read_text() or 0), time.perf_counter()
                process.send_signal(signal.SIGCONT)
                time.sleep(seconds)
                process.send_signal(signal.SIGSTOP)
                return (int(counter.read_text()) - before) / (time.perf_counter() - began)

            yield process.pid, turn

    return start


def shifting(*words):
    return counting(BUILD / "tests/workloads/shifting", *words, lead="count=")


def go(name):
    subprocess.run(["go", "build", "-buildvcs=false", TESTS / "fixtures/watch/sessions.go"], check=True)
    return counting("./sessions")(name)


@contextlib.contextmanager
def redis(name):
    socket, keys = Path(f"{name}.socket").resolve(), 2000000
    options = "--port", 0, "--unixsocket", socket, "--save", "", "--disable-thp", "no"
    options += "--enable-debug-command", "yes"
    with started("redis-server", *options, stdout=subprocess.DEVNULL) as server:
        while not socket.exists() and server.poll() is None:
            time.sleep(0.05)
        output_of("redis-cli", "-s", socket, "debug", "populate", keys, "key:0", 64)
        # redis-benchmark pads its keys with zeros, which populate does not, so a script reads them.
        script = f"""local key = tonumber(ARGV[1]) for i = 1, 500 do
            key = (key * 21 + 1234567) % {keys} redis.call('strlen', 'key:0:' .. key) end"""

        def turn(seconds):
            load = "-r", keys, "-c", 2, "-n", int(1000 * seconds), "eval", script, 0, "__rand_int__"
            text = output_of("redis-benchmark", "-s", socket, "--csv", *load)
            return float(re.findall(r'","([0-9.]+)"', text)[0])

        yield server.pid, turn


@contextlib.contextmanager
def postgres(_):
    script = """source "$0"; trap postgres_teardown EXIT
        postgres_find && postgres_create && cc -shared -fPIC -o "$POSTGRES_DIR/align.so" "$1" &&
            LD_PRELOAD=$POSTGRES_DIR/align.so postgres_start shared_buffers=512MB &&
            postgres_fill 20 || exit
        psql -qc 'create extension pg_prewarm' -o /dev/null \\
            -c "select pg_prewarm('pgbench_accounts'), pg_prewarm('pgbench_accounts_pkey')"
        echo "$POSTGRES_PID" "PGHOST=$PGHOST" "PGUSER=$PGUSER" "PGDATABASE=$PGDATABASE"; read -r"""
    command = ["bash", "-c", script, TESTS / "postgres.bash", TESTS / "fixtures/watch/align.c"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as host:
        pid, *environment = host.stdout.readline().split()

        def turn(seconds):
            load = "pgbench", "--select-only", "--no-vacuum", "--protocol=prepared", "--client=4"
            text = output_of("env", *environment, *load, f"--transactions={int(6000 * seconds)}")
            return float(text.split("tps = ")[1].split()[0])

        yield int(pid), turn


PROGRAMS = {
    "go": go,
    "node": counting("node", TESTS / "fixtures/watch/sessions.js"),
    "redis": redis,
    "postgres": postgres,
    "sparse": shifting(1024, "sparse"),
    "moving": shifting(1024, "moving"),
    "python": counting("python3", TESTS / "fixtures/trial/lookups.py", "dict"),
    "java": counting("java", TESTS / "fixtures/trial/Lookups.java"),
    "sqlite": counting("python3", TESTS / "fixtures/trial/lookups.py", "sqlite"),
    "perl": counting("perl", TESTS / "fixtures/watch/words.pl"),
    "small": shifting(1),  # with nothing to gain
}


def data_mappings(pid):
    """The start and end of each that is writable and no file, and the bytes that it holds."""
    pattern = r"(?m)^(\w+)-(\w+) rw.(.) \S+ \S+ \d+ +(?:|\[.*|/dev/zero.*)\n(?:.*\n)*?Rss: +(\d+)"
    for start, end, kind, rss in re.findall(pattern, Path(f"/proc/{pid}/smaps").read_text()):
        size = int(rss) << 10
        if kind == "s":
            size = os.stat(f"/proc/{pid}/map_files/{start}-{end}").st_blocks * 512
        yield int(start, 16), int(end, 16), size


def collapse_all(pid):
    process_madvise, collapse = 440, 25
    syscall, pidfd = ctypes.CDLL(None).syscall, os.pidfd_open(pid)
    for start, end, size in data_mappings(pid):
        for block in range(start + -start % BLOCK, end - BLOCK + 1 if size else 0, BLOCK):
            syscall(process_madvise, pidfd, (ctypes.c_size_t * 2)(block, BLOCK), 1, collapse, 0)
    os.close(pidfd)


def cpu_seconds(pid):
    return sum(int(f.read_text().split()[0]) for f in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def run_for(turn, seconds):
    end = time.perf_counter() + seconds
    while (left := end - time.perf_counter()) > 0.1:
        turn(left)


def compare(name):
    """Prints a program's rows, and returns its two gains and its two growths."""
    with contextlib.ExitStack() as stack:
        pids, turns = zip(*(stack.enter_context(PROGRAMS[name](f"{name}{i}")) for i in range(3)))
        # The moving hot set must displace the last. Each of its watched turns holds one move.
        moves = name == "moving"
        options = "-p", pids[1], "--format", "csv", "-o", "watched.csv", *["--budget=256M"] * moves
        watcher = stack.enter_context(started(BUILD / "pagesnoop", "promote", "--watch", *options))
        # Alike for all, or a collected heap would have grown further in one of them.
        for turn in turns:
            run_for(turn, 4)
        run_for(turns[1], MORE_SETTLING_SECONDS.get(name, 0))
        rates, order, shuffler = [[], [], []], [0, 1, 2], random.Random(1)
        for _ in range(max(ROUNDS // 5, 2) if moves else ROUNDS):
            collapse_all(pids[2])
            shuffler.shuffle(order)
            for i in order:
                rates[i].append(turns[i]((10 if i == 1 else 1) if moves else TURN_SECONDS))
        base, *grown = (sum(size for *_, size in data_mappings(pid)) / MIB for pid in pids)
        used, began = cpu_seconds(watcher.pid), time.perf_counter()
        run_for(turns[1], 4)
        cpu = 100 * (cpu_seconds(watcher.pid) - used) / (time.perf_counter() - began)
        peak = int(Path(f"/proc/{watcher.pid}/status").read_text().split("VmHWM:")[1].split()[0])
        watcher.terminate()
        watcher.wait()
    ratios = [median_interval(a / b for a, b in zip(faster, rates[0])) for faster in rates[1:]]
    row(f"{name}: speed", *("{:.3f} ({:.2f} to {:.2f})".format(*ratio) for ratio in ratios))
    row(f"  memory beyond {base:.0f} MiB", *(f"{size - base:+.0f} MiB" for size in grown))
    changes = list(csv.DictReader(Path("watched.csv").open()))
    promoted = sum(int(change["bytes"]) for change in changes if change["result"] == "promoted")
    times = len({change["time"] for change in changes})
    row(f"  the watcher, which promoted {promoted // MIB} MiB at {times} times", f"{cpu:.2f}%, {peak / 1024:.1f} MiB")
    return [ratio[0] - 1 for ratio in ratios] + [size - base for size in grown]


def watch():
    """programs on base pages, under promote --watch, and all huge; needs root"""
    row("", "watched", "all huge")
    names = os.environ.get("PROGRAMS", ",".join(PROGRAMS)).split(",")
    results = {name: compare(name) for name in names}
    results.pop("small", None)
    if results:
        kept, full, paid, price = map(sum, zip(*results.values()))
        row("Share of the speed-up kept", f"{kept / full:.0%}", target=">= 90%", met=kept >= 0.9 * full)
        share = paid / max(price, 1)
        row("Share of the extra memory paid", f"{share:.0%}", target="<= 20%", met=share <= 0.2)
