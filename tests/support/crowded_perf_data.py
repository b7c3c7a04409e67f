"""Writes perf.data in pipe form that describes ever more of one thing, and never lets time pass.

Usage: crowded_perf_data.py processes|threads|execs|mappings|long-names|cgroups|forks|wipes COUNT
"""

import struct
import sys

MMAP, COMM, FORK, SAMPLE, CGROUP, HEADER_ATTR = 1, 3, 7, 9, 19, 64
USER, EXEC = 2, 1 << 13
SAMPLE_TID_AND_ADDRESS = 2 | 8
LONG_NAME = b"/" * 3999 + b"\0"


def record(kind, misc, body):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def mapping(i, name):
    return record(MMAP, USER, struct.pack("<IIQQQ", 1, 1, i << 13, 4096, 0) + name)


def fork_and_map(length):
    """Process 2 forks anew from a parent with a large table, and maps over some of it."""
    fork = record(FORK, 0, struct.pack("<IIIIQ", 2, 1, 2, 1, 0))
    return fork + record(MMAP, USER, struct.pack("<IIQQQ", 2, 2, 1 << 14, length, 0) + b"/other\0\0")


THINGS = {
    "processes": lambda i: record(FORK, 0, struct.pack("<IIIIQ", i, 1, i, 1, 0)),
    "threads": lambda i: record(FORK, 0, struct.pack("<IIIIQ", 1, 1, i, 1, 0)),
    "execs": lambda i: record(COMM, EXEC, struct.pack("<II8s", 1, 1, b"again")),
    "mappings": lambda i: mapping(i, b"//anon\0\0"),
    "long-names": lambda i: mapping(i, LONG_NAME),
    "cgroups": lambda i: record(CGROUP, 0, struct.pack("<Q", i) + LONG_NAME),
    "forks": lambda i: mapping(i, b"//anon\0\0") if i < 60000 else fork_and_map(4096),
    "wipes": lambda i: mapping(i, b"//anon\0\0") if i < 60000 else fork_and_map(1 << 40),
}

faults = struct.pack("<IIQQQ", 1, 64, 5, 1, SAMPLE_TID_AND_ADDRESS).ljust(64, b"\0")
out = sys.stdout.buffer
out.write(b"PERFILE2" + struct.pack("<Q", 16) + record(HEADER_ATTR, 0, faults))
out.write(record(COMM, 0, struct.pack("<II8s", 1, 1, b"first")))
out.writelines(map(THINGS[sys.argv[1]], range(2, int(sys.argv[2]))))
out.write(record(SAMPLE, USER, struct.pack("<IIQ", 1, 1, 4096)))
