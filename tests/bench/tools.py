"""The command lines that the benchmarks compare."""

import json
import subprocess

from measure import BUILD

PAGESNOOP = BUILD / "pagesnoop"

OUR_FAULTS = [PAGESNOOP, "record", "--source", "faults"]
OUR_TIMER = [PAGESNOOP, "record", "--source", "timer"]
# The two flags leave out work at perf's start and end, which is not what these rows compare.
PERF_RECORD = ["perf", "record", "--no-bpf-event", "--no-buildid-cache", "-o", "perf.data"]
PERF_FAULTS = [*PERF_RECORD, "-e", "minor-faults:u", "-c", "1", "-d", "--data-page-size"]
PERF_TIMER = [*PERF_RECORD, "-e", "cpu-clock:u", "-F", "999"]
PERF_REPORT = ["perf", "report", "--mem-mode", "--stdio", "--sort"]


def our_report(path, view):
    return [PAGESNOOP, "report", "-i", path, *view]


def summary(path):
    return json.loads(subprocess.check_output(our_report(path, ["--format", "json"])))["summary"]
