"""Benchmarks of the commands that read a recording."""

import functools
from pathlib import Path

from measure import Subject, median_costs
from rows import faster_row, growth_row, limit_row, row, smaller_row
from tools import OUR_FAULTS, OUR_TIMER, PAGESNOOP, PERF_FAULTS, PERF_REPORT, PERF_TIMER
from tools import our_report, summary

PASSES = 8  # of 262,144 faults on 4K pages: 2 million in all

BY_SIZE = ["--by-page-size"]
BY_PAGE = ["--by", "page", "--limit", "20"]


def lost_row(what, path):
    totals = summary(path)
    row(what, f"{totals['lost']} of {totals['samples']}", target="0", met=totals["lost"] == 0)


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
        for view, our, perf in (
            ("page size", by_size, perf_by_size),
            ("page", by_page, perf_by_page),
        ):
            faster_row(f"{order}: report by {view}", our, perf, 40)
            smaller_row("  its memory", our.mebibytes, perf.mebibytes, "MiB", 25)
        faster_row(f"{order}: report by page size from perf.data", imported, perf_by_size, 6)

        zipped = fault_recording("perf-z", order)[0]
        sizes = (path.stat().st_size / summary(path)["samples"] for path in (ours, zipped))
        smaller_row(f"{order}: bytes a sample, against -z", *sizes, "B", 60)
        lost_row(f"{order}: lost at {summary(ours)['samples'] / seconds:,.0f} a second", ours)


def command_rows(size, ours, perfs):
    """Each way to read a recording, with the widest gap to perf first."""
    perf_report = ["perf", "report", "--stdio", "-i", perfs]
    perf_script = ["perf", "script", "-i", perfs, "-F", "time,tid,ip,sym"]
    # perf takes minutes over the lines of the large one.
    perf_lines = [*perf_report, "-s", "srcline"] if size == "small" else None
    commands = {
        "report": (our_report(ours, []), perf_report),
        "report --by function": (our_report(ours, ["--by", "function"]), [*perf_report, "-s", "sym"]),
        "report --by line": (our_report(ours, ["--by", "line"]), perf_lines),
        "diff": ([PAGESNOOP, "diff", ours, ours], ["perf", "diff", perfs, perfs]),
        "report --by field": (our_report(ours, ["--by", "field"]), None),
        "report --stalls": (our_report(ours, ["--stalls"]), None),
        "advise -i": ([PAGESNOOP, "advise", "-i", ours], None),
    }
    for form in "text", "csv", "json":
        commands[f"dump as {form}"] = [PAGESNOOP, "dump", "-i", ours, "--format", form], perf_script
    for form in "csv", "json", "html", "folded", "pprof":
        commands[f"report as {form}"] = our_report(ours, ["--format", form, "-o", "out"]), None
    costs = {name: median_costs([*filter(None, pair)], 3) for name, pair in commands.items()}
    for name in sorted(costs, key=lambda name: costs[name][-1].seconds / costs[name][0].seconds):
        our, *perf = costs[name]
        if perf:
            faster_row(f"{size}: {name}", our, *perf, 30)
    for name, (our, *perf) in costs.items():
        if not perf:
            row(f"{size}: {name}", f"{our.seconds * 1000:.0f} ms, {our.mebibytes:.0f} MiB")


def commands():
    """every reading command and format, on 5 s of Python and on 2 million faults"""
    python = ["/usr/bin/python3", Path(__file__).with_name("objects.py")]
    recorders = [*OUR_TIMER, "--stalls"], PERF_TIMER
    median_costs([[*recorder, "--", *python] for recorder in recorders], 1)
    command_rows("small", "pagesnoop.data", "perf.data")
    with Subject("random") as subject:
        subject.work_under([*OUR_FAULTS, "--stalls"], PASSES)
    command_rows("large", "pagesnoop.data", fault_recording("perf", "random")[0])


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


def churn():
    """memory of the readers, where mappings come and go"""
    for count in 300_000, 3_000_000:
        with Subject("churn") as subject:
            subject.work_under(OUR_FAULTS, count)
        for name, command, limit in (
            ("report by page size", ["report", *BY_SIZE], 16),
            ("overview", ["report"], 64),
            ("HTML", ["report", "--format", "html"], 96),
            ("advise", ["advise", "-i", "pagesnoop.data"], 64),
            ("diff", ["diff", "pagesnoop.data", "pagesnoop.data"], 64),
        ):
            (cost,) = median_costs([[PAGESNOOP, *command]], 1)
            what = f"{count:,} mappings: {name}, in {cost.seconds:.1f} s"
            limit_row(what, cost.mebibytes, "MiB", limit)
