"""Writes a recording whose stacks and types are known.

Usage: stack_recordings.py deep|wide|built
"""

import random
import sys

from recordings import G, M, end, fact, facts, run, samples, start

THREAD_START = 2
HUGE = dict(mapping=1, page_shift=21, page_kind=2)


class Program:
    def __init__(self):
        self.facts = [
            fact("mapping", id=1, process=1, start=G, end=G + 512 * M, name="[heap]", backing=1, bulk=2),
            fact("object", id=1, path="/opt/server"),
            fact("frame", id=1, kind=THREAD_START),
        ]
        self.sites = self.frames = 1

    def site(self, name, **values):
        self.sites += 1
        number = self.sites - 1
        self.facts += [
            fact("symbol", id=number, object=1, name=name),
            fact("site", id=number, object=1, offset=number, function=number, **values),
        ]
        return number

    def stack(self, sites, frame=1):
        for site in sites:
            self.frames += 1
            self.facts.append(fact("frame", id=self.frames, parent=frame, site=site))
            frame = self.frames
        return frame

    def describe(self):
        return b"".join(facts(*self.facts[at : at + 9000]) for at in range(0, len(self.facts), 9000))


def deep(program):
    """2,863 stacks that part at once, each of 120 frames with 6 inlined calls."""
    inlined = "".join(f"inner{depth}\t1\ttree.c\n" for depth in range(6))
    sites = [program.site(f"visit{kind}", inlined=inlined) for kind in range(8)]
    choose = random.Random(1).choices
    stacks = [program.stack(choose(sites, k=120)) for _ in range(2863)]
    return [run(1, G, site=sites[0], stack=stack, **HUGE)[0] for stack in stacks]


def wide(program):
    """Of 10,000 samples, "needle" is on the stacks of 810: 130 in one call, the rest far apart."""
    layout = "0\t8\t0\t0\tlong\tprice\n8\t8\t0\t0\tlong\thits\n16\t176\t0\t0\tchar[176]\tnote\n"
    program.facts.append(fact("data_type", id=1, name="order", size=192, members=layout))
    read = program.site("read", type=1, field="order.price", field_size=8)
    write = program.site("write", type=1, field="order.hits", field_offset=8, field_size=8)
    needle, step = program.site("needle"), program.site("step")
    rows = run(130, G, site=write, stack=program.stack([needle, needle]), **HUGE)
    for number in range(987):
        handler = program.stack([program.site(f"handle{number}"), *[step] * 12])
        via_needle = number < 680
        rows += run(10 - via_needle, G + number % 256 * 2 * M, site=read, stack=handler, **HUGE)
        if via_needle:
            rows += run(1, G, site=read, stack=program.stack([needle], handler), **HUGE)
    return rows


def built(program):
    """One function built the memory of all samples, 60% at one line and 40% at another."""
    first = program.site("load", line="load.c:10")
    program.facts.append(fact("site", id=2, object=1, offset=2, function=first, line="load.c:20"))
    origins = [program.stack([1])] * 60 + [program.stack([2])] * 40
    return [run(1, G, origin_below=origin, origin_above=origin, **HUGE)[0] for origin in origins]


if __name__ == "__main__":
    program = Program()
    rows = {"deep": deep, "wide": wide, "built": built}[sys.argv[1]](program)
    header = dict(has_origins=1) if sys.argv[1] == "built" else {}
    cpu_time = sum(row["period"] for row in rows)
    sys.stdout.buffer.writelines([start(**header), program.describe(), samples(rows), end(cpu_time)])
