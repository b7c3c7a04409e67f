"""Measures pagesnoop beside perf. Without a section, runs them all."""

import argparse
import functools
import json
import os
import platform
import subprocess
import tempfile
from pathlib import Path

from measure import BUILD, Subject, median_costs, median_interval

PAGESNOOP = BUILD / "pagesnoop"
PASSES = 8  # of 262,144 faults on 4K pages: 2 million in all

OUR_FAULTS = [PAGESNOOP, "record", "--source", "faults"]
OUR_TIMER = [PAGESNOOP, "record", "--source", "timer"]
# The two flags leave out work at perf's start and end, which is not what these rows compare.
PERF_RECORD = ["perf", "record", "--no-bpf-event", "--no-buildid-cache", "-o", "perf.data"]
PERF_FAULTS = [*PERF_RECORD, "-e", "minor-faults:u", "-c", "1", "-d", "--data-page-size"]
PERF_TIMER = [*PERF_RECORD, "-e", "cpu-clock:u", "-F", "999"]
PERF_REPORT = ["perf", "report", "--mem-mode", "--stdio", "--sort"]

BY_SIZE = ["--by-page-size"]
BY_PAGE = ["--by", "page", "--limit", "20"]


def row(what, ours, perfs="", result="", target="", met=None):
    verdict = {True: "met", False: "MISSED", None: ""}[met]
    line = f"{what:46} {ours:>24} {perfs:>24} {result:>8}  {target:>10}  {verdict}"
    print(line.rstrip(), flush=True)


def faster_row(what, ours, perfs, factor):
    ratio = perfs.seconds / ours.seconds
    times = f"{ours.seconds * 1000:.0f} ms", f"{perfs.seconds * 1000:.0f} ms"
    row(what, *times, f"{ratio:.1f}x", f">= {factor}x", ratio >= factor)


def smaller_row(what, ours, perfs, unit, percent):
    share = 100 * ours / perfs
    sizes = f"{ours:.2f} {unit}", f"{perfs:.2f} {unit}"
    row(what, *sizes, f"{share:.0f}%", f"<= {percent}%", share <= percent)


def growth_row(what, small, large, unit, factor):
    ratio = large / small
    figures = f"{small:.1f} to {large:.1f} {unit}"
    row(what, figures, "", f"{ratio:.2f}x", f"<= {factor}x", ratio <= factor)


def lost_row(what, path):
    totals = summary(path)
    row(what, f"{totals['lost']} of {totals['samples']}", target="0", met=totals["lost"] == 0)


def our_report(path, view):
    return [PAGESNOOP, "report", "-i", path, *view]


def summary(path):
    return json.loads(subprocess.check_output(our_report(path, ["--format", "json"])))["summary"]


@functools.cache
def fault_recording(tool, order, passes=PASSES):
    """The path of a recording of the main workload, its seconds and the recorder's cost."""
    recorder = {"ours": OUR_FAULTS, "perf": PERF_FAULTS, "perf-z": [*PERF_FAULTS, "-z"]}[tool]
    path = Path(f"{tool}-{order}-{passes}.data")
    with Subject(order) as subject:
        return path, *subject.work_under([*recorder, "-o", path], passes)


def report():
    """report time and memory, file size and losses, for 2 million faults"""
    for order in "ordered", "random":
        ours, seconds, _ = fault_recording("ours", order)
        perfs = fault_recording("perf", order)[0]
        by_size, perf_by_size, by_page, perf_by_page, imported = median_costs(
            [
                our_report(ours, BY_SIZE),
                [*PERF_REPORT, "data_page_size", "-i", perfs],
                our_report(ours, BY_PAGE),
                [*PERF_REPORT, "symbol_daddr,data_page_size", "-i", perfs],
                our_report(perfs, BY_SIZE),
            ]
        )
        for view, our, perf in ("page size", by_size, perf_by_size), ("page", by_page, perf_by_page):
            faster_row(f"{order}: report by {view}", our, perf, 10)
            smaller_row("  its memory", our.mebibytes, perf.mebibytes, "MiB", 25)
        faster_row(f"{order}: report by page size from perf.data", imported, perf_by_size, 3)

        zipped = fault_recording("perf-z", order)[0]
        sizes = (path.stat().st_size / summary(path)["samples"] for path in (ours, zipped))
        smaller_row(f"{order}: bytes a sample, against -z", *sizes, "B", 60)
        lost_row(f"{order}: lost at {summary(ours)['samples'] / seconds:,.0f} a second", ours)


def start():
    """record -- true, and attaching to large processes"""
    perf = ["perf", "record", "--no-buildid-cache", "-o", "perf.data", "--", "true"]
    faster_row("record -- true", *median_costs([[PAGESNOOP, "record", "--", "true"], perf]), 10)
    for kind, count in ("threads", 2000), ("mappings", 60000):
        with Subject("ordered", kind, count) as subject:
            (cost,) = median_costs([[PAGESNOOP, "record", "-p", subject.pid, "--", "true"]])
        what = f"attach to {count:,} {kind}, and detach"
        row(what, f"{cost.seconds * 1000:.0f} ms", target="< 1 s", met=cost.seconds < 1)


def slowdown_rows(what, subject, recorders, units, rounds, margin):
    """Prints and returns our slowdown, which may exceed perf's by `margin` points."""

    def percent(timings, baseline):
        return median_interval(100 * (a - b) / t for a, b, t in zip(timings, baseline, bare))

    def text(interval):
        return "{:+.1f}% ({:+.1f} to {:+.1f})".format(*interval)

    bare, ours, perfs = subject.interleave([None, *recorders], units, rounds)
    slowdown, excess = percent(ours, bare), percent(ours, perfs)
    row(f"{what}, {rounds} rounds", text(slowdown), text(percent(perfs, bare)))
    row("  beyond perf's", text(excess), target=f"<= {margin}", met=excess[0] <= margin)
    return slowdown[0]


def faults():
    """slowdown of the fault workload"""
    with Subject("ordered") as subject:
        slowdown_rows("slowdown, every fault sampled", subject, [OUR_FAULTS, PERF_FAULTS], 1, 30, 0)


def timer():
    """slowdown of a memory-bound program, and the recorder's own cost"""
    with Subject("reads") as subject:
        units_a_second = 4 / subject.work(4)
        units = max(1, round(0.3 * units_a_second))
        ours = slowdown_rows("slowdown at 999 Hz", subject, [OUR_TIMER, PERF_TIMER], units, 200, 0.5)
        row("  on its own", f"{ours:+.1f}%", target="< 2%", met=ours < 2)
        # Start-up, with its first reading of smaps, weighs on a short run.
        for seconds in 10, 60:
            cost = subject.work_under(OUR_TIMER, round(seconds * units_a_second))[1]
            share = 100 * cost.cpu_seconds / cost.seconds
            what = f"recorder's CPU for one busy CPU, over {seconds} s"
            row(what, f"{share:.2f}%", target="< 1%", met=share < 1)
    memory = f"{cost.mebibytes:.1f} MiB"
    row("recorder's memory, rings included", memory, target="< 32 MiB", met=cost.mebibytes < 32)


def probes():
    """slowdown that breakpoints add, where every sample needs one"""
    with Subject("overwrites") as subject:
        units = max(1, round(0.3 * 4 / subject.work(4)))
        recorders = [None, OUR_TIMER, [*OUR_TIMER[:2], "--no-probes", *OUR_TIMER[2:]]]
        bare, probed, plain = subject.interleave(recorders, units, 60)
    excess = median_interval(100 * (a - b) / t for a, b, t in zip(probed, plain, bare))
    text = "{:+.1f}% ({:+.1f} to {:+.1f})".format(*excess)
    row("slowdown beyond --no-probes", text, target="<= 0.5", met=excess[0] <= 0.5)


def growth():
    """20 million samples against 2 million"""
    small, _, small_cost = fault_recording("ours", "ordered")
    large, _, large_cost = fault_recording("ours", "ordered", 10 * PASSES)
    # Peak memory differs by a few per cent between two runs of the same command.
    same = 1.1
    for name, view in ("page size", BY_SIZE), ("page", BY_PAGE):
        few, many = median_costs([our_report(small, view), our_report(large, view)])
        what = f"10x the samples: report by {name}"
        growth_row(what, few.seconds * 1000, many.seconds * 1000, "ms", 11)
        growth_row("  its memory", few.mebibytes, many.mebibytes, "MiB", same)
    what = "10x the samples: recorder's memory"
    growth_row(what, small_cost.mebibytes, large_cost.mebibytes, "MiB", same)
    lost_row("10x the samples: lost", large)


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


def drain():
    """the rate that one thread drains from 256 simulated rings"""
    print(flush=True)
    subprocess.run([BUILD / "tests/bench/drain"], check=True)


def accuracy():
    """the timer source's error, and its yield on real programs"""
    print(flush=True)
    subprocess.run(["tests/bench/accuracy"], cwd=BUILD.parent, check=True)


def promotion():
    """a workload's speed on base pages, after promote, and wholly on huge pages"""
    print(flush=True)
    subprocess.run(["tests/bench/promotion"], cwd=BUILD.parent, check=True)


def trial():
    """trial's figures on real programs, and its false alarms; needs root"""
    print(flush=True)
    subprocess.run(["tests/bench/trial"], cwd=BUILD.parent, check=True)


SECTIONS = {
    section.__name__: section
    for section in (
        report, start, faults, timer, probes, growth, resident, drain, accuracy, promotion, trial
    )
}


def describe_machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.split(": ")[1] for line in lines if line.startswith("model name")), "")
    perf = subprocess.check_output(["perf", "--version"], text=True).strip()
    print(f"{os.cpu_count()} x {model}, Linux {platform.release()}, {perf}")
    print(f"Load {os.getloadavg()[0]:.1f}. Figures are medians; brackets hold 95% intervals.\n")


def main():
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog="\n".join(f"  {name:10}{section.__doc__}" for name, section in SECTIONS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", default=list(SECTIONS))
    names = parser.parse_args().sections
    if unknown := set(names) - set(SECTIONS):
        parser.error(f"no section {unknown.pop()}; there are {', '.join(SECTIONS)}")

    describe_machine()
    row("", "pagesnoop", "perf", "ratio", "target")
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        for name in names:
            SECTIONS[name]()


if __name__ == "__main__":
    main()
