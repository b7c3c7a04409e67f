"""Benchmarks of what sampling costs a request server: alone, under pagesnoop and under perf."""

import contextlib
import csv
import os
import random
import statistics
import subprocess
import time
from pathlib import Path

from measure import BUILD, Cost, attached, median_interval
from rows import interval_text, row
from tools import OUR_TIMER, PERF_TIMER, summary

# Short turns, since the machine's speed drifts. A recorder stays for a whole turn.
ROUNDS = int(os.environ.get("ROUNDS", 30))
TURN_SECONDS = 0.7
SETTLING_SECONDS = 0.6  # in which a recorder loads symbols, and ours measures the load


def output_of(*command):
    return subprocess.check_output([*map(str, command)], text=True, stderr=subprocess.DEVNULL)


def compare(what, pid, load):
    """`load(seconds)` gives the requests a second and their 99th-percentile latency."""
    recorders = [None, OUR_TIMER, PERF_TIMER]
    results, order, shuffler = [[], [], []], [0, 1, 2], random.Random(1)
    for _ in range(ROUNDS):
        shuffler.shuffle(order)
        for index in order:
            with contextlib.ExitStack() as stack:
                if recorders[index]:
                    stack.enter_context(attached([*recorders[index], "-p", pid], Cost()))
                load(SETTLING_SECONDS)
                results[index].append(load(TURN_SECONDS))
    bare, *recorded = results
    ours, perfs = (
        median_interval(100 * (1 - turn[0] / alone[0]) for turn, alone in zip(turns, bare))
        for turns in recorded
    )
    rate, *_ = (statistics.median(turn[0] for turn in turns) for turns in results)
    met = ours[0] < 3 or ours[0] <= perfs[0] / 5
    row(f"{what}: fewer than {rate:,.0f}/s", *map(interval_text, (ours, perfs)), "", "< 3", met)
    alone, *slowed = (f"{1e6 * statistics.median(t[1] for t in turns):,.1f} us" for turns in results)
    row(f"  99th-percentile latency, {alone} alone", *slowed)
    row("  duty in the last turn", f"{summary('pagesnoop.data')['duty']:.1f}%")


def own_server(kind, what):
    command = [BUILD / "tests/bench/requests", kind]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as pair:

        def load(seconds):
            print(seconds, file=pair.stdin, flush=True)
            return tuple(map(float, pair.stdout.readline().split()))

        compare(what, int(pair.stdout.readline()), load)


def switching():
    """a server that is switched out after every request"""
    own_server("switching", "a switch a request")


def threads():
    """a server with a thread for each request"""
    own_server("threads", "a thread a request")


def redis():
    """Redis under redis-benchmark"""
    socket = Path("redis.socket").resolve()
    server = subprocess.Popen(
        ["redis-server", "--port", "0", "--unixsocket", socket, "--save", ""],
        stdout=subprocess.DEVNULL,
    )

    def benchmark(test, requests, *options):
        command = "redis-benchmark", "-s", socket, "--csv", "-r", 1000000, "-t", test
        (result,) = csv.DictReader(output_of(*command, "-n", requests, *options).splitlines())
        return float(result["rps"]), float(result["p99_latency_ms"]) / 1000

    try:
        while not socket.exists() and server.poll() is None:
            time.sleep(0.05)
        benchmark("set", 2000000, "-P", 100)
        rate = benchmark("get", 20000, "-c", 1)[0]
        # With one client it sleeps after every request, which is its worst case.
        compare("Redis", server.pid, lambda seconds: benchmark("get", int(rate * seconds), "-c", 1))
    finally:
        server.terminate()
        server.wait()


def pgbench(environment, transactions):
    command = "pgbench", "--select-only", "--no-vacuum", "--client=4", "--log", "--log-prefix=log"
    text = output_of("env", *environment, *command, f"--transactions={transactions // 4}")
    (log,) = Path().glob("log.*")
    latencies = sorted(int(line.split()[2]) for line in log.read_text().splitlines())
    log.unlink()
    return float(text.split("tps = ")[1].split()[0]), latencies[len(latencies) * 99 // 100] / 1e6


def postgres():
    """PostgreSQL under pgbench --select-only"""
    script = """source "$0"; trap postgres_teardown EXIT
        postgres_find && postgres_start shared_buffers=256MB && postgres_fill 10 || exit
        echo "$POSTGRES_PID" "PGHOST=$PGHOST" "PGUSER=$PGUSER" "PGDATABASE=$PGDATABASE"; read -r"""
    command = ["bash", "-c", script, Path(__file__).parents[1] / "postgres.bash"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as host:
        pid, *environment = host.stdout.readline().split()
        rate = pgbench(environment, 100000)[0]
        compare("PostgreSQL", pid, lambda seconds: pgbench(environment, int(rate * seconds)))
