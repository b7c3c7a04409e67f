"""Measures pagesnoop beside perf. Without a section, runs them all."""

import argparse
import os
import platform
import subprocess
import tempfile
from pathlib import Path

from measure import BUILD
from reading import churn, commands, growth, report
from recording import exits, faults, probes, rate, resident, stacks, stalls, start, timer
from rows import row
from servers import postgres, redis, switching, threads
from watching import watch


def script(path, purpose):
    """A section that is a program of its own."""

    def run():
        print(flush=True)
        subprocess.run([path], cwd=BUILD.parent, check=True)

    run.__name__, run.__doc__ = Path(path).name, purpose
    return run


SECTIONS = {
    section.__name__: section
    for section in (
        *(report, commands, growth, churn),
        *(start, faults, stalls, timer, rate, probes, stacks, exits, resident),
        *(switching, threads, redis, postgres, watch),
        script("build/tests/bench/drain", "the rate that one thread takes from 256 rings"),
        script("tests/bench/accuracy", "the timer source's error, and its yield on real programs"),
        script("tests/bench/types", "the share of real programs' samples that get a type"),
        script("tests/bench/promotion", "a workload's speed on base pages, promoted, and all huge"),
        script("tests/bench/trial", "trial on real programs, and its false alarms; needs root"),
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
