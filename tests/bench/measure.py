"""Running commands and the subject program, and the statistics of their timings."""

import contextlib
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"
SETTLING_SECONDS = 3


@dataclass
class Cost:
    seconds: float = math.nan
    cpu_seconds: float = math.nan
    mebibytes: float = math.nan  # the peak of resident memory


@contextlib.contextmanager
def running(command, cost, **streams):
    """Yields the process, and fills in `cost` when it has ended well.

    GNU time reads the peak memory, because a direct child would inherit Python's own.
    """
    with tempfile.NamedTemporaryFile("r") as usage, tempfile.TemporaryFile("w+") as errors:
        timed = ["time", "-o", usage.name, "-f", "%U %S %M", *map(str, command)]
        began = time.perf_counter()
        with subprocess.Popen(timed, stderr=errors, text=True, **streams) as process:
            yield process
        cost.seconds = time.perf_counter() - began
        if process.returncode:
            errors.seek(0)
            sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read()}")
        user, system, kibibytes = map(float, usage.read().split())
        cost.cpu_seconds, cost.mebibytes = user + system, kibibytes / 1024


@contextlib.contextmanager
def attached(recorder, cost):
    """Both recorders start their command once they are sampling, and stop when it ends."""
    command = [*recorder, "--", "sh", "-c", "echo; exec cat"]
    with running(command, cost, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield
        process.communicate()


def median_costs(commands, rounds=9):
    """Runs the commands in turn, `rounds` times, and gives the median cost of each."""
    costs = [[Cost() for _ in range(rounds)] for _ in commands]
    for turn in zip(*costs):
        for command, cost in zip(commands, turn):
            with running(command, cost, stdout=subprocess.DEVNULL):
                pass
    return [
        Cost(*map(statistics.median, zip(*(vars(cost).values() for cost in runs))))
        for runs in costs
    ]


class Subject(contextlib.AbstractContextManager):
    """A running subject.c."""

    def __init__(self, *arguments):
        command = [BUILD / "tests/bench/subject", *map(str, arguments)]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.pid = self.process.pid
        if not self.process.stdout.readline():
            sys.exit("the subject did not start")

    def __exit__(self, *exception):
        self.process.communicate()

    def work(self, units, worker=""):
        """The seconds that the work took, by the subject's own clock."""
        print(units, worker, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    def work_under(self, recorder, units):
        """The same with a recorder attached, and the recorder's own cost."""
        cost = Cost()
        with attached([*recorder, "-p", self.pid], cost):
            seconds = self.work(units)
        return seconds, cost

    def turns(self, recorders, rounds):
        """Timings of one unit under each recorder, in the steady state.

        Each recorder stays attached to a worker thread of its own. The workers share their memory
        and one CPU, and take turns in a shuffled order. Every recorder gets every worker for a while.
        """
        tids = [int(tid) for tid in os.listdir(f"/proc/{self.pid}/task") if int(tid) != self.pid]
        for tid in tids:
            os.sched_setaffinity(tid, [max(os.sched_getaffinity(0))])
        timings = [[] for _ in recorders]
        order, shuffler = list(range(len(recorders))), random.Random(1)
        for _ in recorders:
            tids.append(tids.pop(0))
            with contextlib.ExitStack() as stack:
                for tid, recorder in zip(tids, recorders):
                    if recorder:
                        stack.enter_context(attached([*recorder, "-o", tid, "-t", tid], Cost()))
                time.sleep(SETTLING_SECONDS)
                for _ in range(rounds // len(recorders)):
                    shuffler.shuffle(order)
                    for index in order:
                        timings[index].append(self.work(1, tids[index]))
        return timings

    def interleave(self, recorders, units, rounds):
        """The timings under each recorder, where None is no recorder. The order rotates."""
        timings = [[] for _ in recorders]
        self.work(units)
        for first in range(rounds):
            for step in range(len(recorders)):
                index = (first + step) % len(recorders)
                recorder = recorders[index]
                timings[index].append(
                    self.work_under(recorder, units)[0] if recorder else self.work(units)
                )
        return timings


def median_interval(values):
    """The median, and bounds that hold it with at least 95% confidence in any distribution."""
    values = sorted(values)
    count, outside = len(values), 0
    tail = 1 + count
    while 40 * tail <= 2**count:
        outside += 1
        tail += math.comb(count, outside + 1)
    return statistics.median(values), values[outside], values[-1 - outside]
