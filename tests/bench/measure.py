"""Running commands and the subject program, and the statistics of their timings."""

import contextlib
import math
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"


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

    def work(self, units):
        """The seconds that the work took, by the subject's own clock."""
        print(units, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    def work_under(self, recorder, units):
        """The same with a recorder attached, and the recorder's own cost."""
        cost = Cost()
        # Both recorders start this command once they are sampling, and stop when it ends.
        command = [*recorder, "-p", self.pid, "--", "sh", "-c", "echo; exec cat"]
        with running(command, cost, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            seconds = self.work(units) if process.stdout.readline() else math.nan
            process.communicate()
        return seconds, cost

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
    while sum(math.comb(count, k) for k in range(outside + 2)) <= 0.025 * 2**count:
        outside += 1
    return statistics.median(values), values[outside], values[-1 - outside]
