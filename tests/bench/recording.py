"""Benchmarks of what a recording costs the target and the machine."""

import os
import statistics
from pathlib import Path

from measure import Subject, median_costs, median_interval
from reading import PASSES, lost_row
from rows import faster_row, interval_text, limit_row, row
from tools import OUR_FAULTS, OUR_TIMER, PAGESNOOP, PERF_FAULTS, PERF_TIMER, our_report, summary

# Of about 15 ms. The machine's speed changes little from one turn to the next.
TURNS = 1200
OUR_FIELDS = ["--sample-cpu", "--all-cgroups", "-k", "CLOCK_MONOTONIC"]


def start():
    """record -- true, and attaching to large processes"""
    perf = ["perf", "record", "--no-buildid-cache", "-o", "perf.data", "--", "true"]
    faster_row("record -- true", *median_costs([[PAGESNOOP, "record", "--", "true"], perf]), 10)
    for kind, count in ("threads", 2000), ("mappings", 60000):
        with Subject("ordered", kind, count) as subject:
            (cost,) = median_costs([[PAGESNOOP, "record", "-p", subject.pid, "--", "true"]])
        what = f"attach to {count:,} {kind}, and detach"
        row(what, f"{cost.seconds * 1000:.0f} ms", target="< 1 s", met=cost.seconds < 1)


def excess(timings, others, bare):
    return median_interval(100 * (a - b) / t for a, b, t in zip(timings, others, bare))


def slowdown_rows(what, timings, margin):
    """Our slowdown may exceed perf's by `margin` points."""
    bare, ours, perfs = timings
    slowdowns = (interval_text(excess(each, bare, bare)) for each in (ours, perfs))
    row(f"{what}, {len(bare)} rounds", *slowdowns)
    beyond = excess(ours, perfs, bare)
    row("  beyond perf's", interval_text(beyond), target=f"<= {margin}", met=beyond[0] <= margin)


def faults():
    """slowdown of a program that only faults memory in"""
    same_fields = [*PERF_FAULTS, *OUR_FIELDS]
    recorders = [None, OUR_FAULTS, PERF_FAULTS, same_fields, [*OUR_TIMER, "--origins"]]
    with Subject("faults", "workers", len(recorders)) as subject:
        bare, ours, perfs, perfs_alike, traced = subject.turns(recorders, TURNS // 3)
    slowdown_rows("every fault sampled", (bare, ours, perfs), 0)
    slowdown_rows("perf with our fields", (bare, ours, perfs_alike), 0)
    slowdown = excess(traced, bare, bare)
    row("with --origins", interval_text(slowdown), target="< 15", met=slowdown[0] < 15)


def stalls():
    """slowdown of that program when every fault is timed"""
    edges = [word for edge in ("page", "minor", "major") for word in ("-e", f"{edge}-faults/period=1/u")]
    alike = [*PERF_TIMER, *edges, "-d", "--data-page-size", *OUR_FIELDS]
    with Subject("faults", "workers", 3) as subject:
        timings = subject.turns([None, [*OUR_TIMER, "--stalls"], alike], TURNS // 4)
    slowdown_rows("every fault timed", timings, 0)


def timer():
    """slowdown of a memory-bound program, and the recorder's own cost"""
    with Subject("reads", "workers", 3) as subject:
        slowdown_rows("slowdown at 999 Hz", subject.turns([None, OUR_TIMER, PERF_TIMER], TURNS), 0.3)
    with Subject("reads") as subject:
        cost = subject.work_under(OUR_TIMER, round(30 * 100 / subject.work(100)))[1]
    limit_row("recorder's CPU for a busy CPU, over 30 s", 100 * cost.cpu_seconds / cost.seconds, "%", 0.4)
    limit_row("recorder's memory, rings included", cost.mebibytes, "MiB", 32)


def rate():
    """samples for each second of the recorder's CPU, look-ups included"""
    for work, recorder in ("reads", [*OUR_TIMER, "-F", 10000]), ("random", OUR_FAULTS):
        with Subject(work) as subject:
            subject.work(1)
            cost = subject.work_under(recorder, round(20 / subject.work(1)))[1]
        millions = summary("pagesnoop.data")["samples"] / cost.cpu_seconds / 1e6
        what = f"live {recorder[3]} samples a CPU second"
        row(what, f"{millions:.2f} million", target=">= 1", met=millions >= 1)


def probes():
    """slowdown that breakpoints add, where every sample needs one"""
    with Subject("overwrites", "workers", 3) as subject:
        bare, probed, plain = subject.turns([None, OUR_TIMER, [*OUR_TIMER, "--no-probes"]], TURNS)
    beyond = excess(probed, plain, bare)
    row("slowdown beyond --no-probes", interval_text(beyond), target="<= 0.5", met=beyond[0] <= 0.5)


def stack_file_rows(what):
    ours, perfs = (os.path.getsize(path) / 1024 for path in ("pagesnoop.data", "perf.data"))
    sizes = f"{ours:,.0f} KiB", f"{perfs:,.0f} KiB"
    row(f"{what}: file", *sizes, f"{perfs / ours:.0f}x", ">= 50x", perfs >= 50 * ours)
    reports = our_report("pagesnoop.data", ["--by", "stack"]), ["perf", "report", "--stdio"]
    faster_row(f"{what}: report", *median_costs(reports, 3), 30)


def stacks():
    """record -g beside perf record --call-graph dwarf"""
    recorders = [*OUR_TIMER, "-g"], [*PERF_TIMER, "--call-graph", "dwarf"]
    with Subject("reads", "workers", 3) as subject:
        slowdown_rows("slowdown with stacks", subject.turns([None, *recorders], TURNS), 0)
        for recorder in recorders:
            subject.work_under(recorder, TURNS)
    stack_file_rows("one short stack")
    python = ["/usr/bin/python3", Path(__file__).with_name("objects.py")]
    median_costs([[*recorder, "--", *python] for recorder in recorders], 1)
    stack_file_rows("Python")


def exits():
    """a thread's start and exit, beside 2,000 others"""
    with Subject("exits", "threads", 2000) as subject:
        timings = subject.interleave([None, OUR_TIMER, PERF_TIMER], 1000, 5)
    bare, ours, perfs = (1000 * statistics.median(each) for each in timings)
    what = f"a thread's start and exit, {bare:.0f} us alone"
    row(what, f"{ours:.0f} us", f"{perfs:.0f} us", target="< 1 ms", met=ours < 1000)


def resident():
    """losses on a target with 16 GiB resident"""
    meminfo = Path("/proc/meminfo").read_text().split()
    if int(meminfo[meminfo.index("MemAvailable:") + 1]) < 18 << 20:
        row("16 GiB resident", "needs 18 GiB of free memory")
        return
    with Subject("ordered", "gibibytes", 16) as subject:
        for source, recorder in ("faults", OUR_FAULTS), ("timer", OUR_TIMER):
            subject.work_under(recorder, PASSES)
            lost_row(f"16 GiB resident: lost by {source}", "pagesnoop.data")
