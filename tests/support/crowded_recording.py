"""Writes a valid recording that is small but describes much.

Usage: crowded_recording.py scattered|churn COUNT
"""

import sys

from recordings import G, K, chunk, column, end, fact, facts, packed, start, varint

CHUNK_SAMPLES = 65536
CHURN_CHUNK = 2000


def constant(name, value):
    return column(name, varint(0) + varint(value))


def rising(name, first, shift, count):
    return column(name, varint(2) + varint(first) + varint(shift) + packed(b"\0" + b"\2" * (count - 1)))


def samples(count, columns):
    usual = dict(event=1, period=1, thread=1, accuracy=1, page_shift=12, page_kind=1)
    payload = b"\0" + varint(count) + columns + b"".join(constant(*pair) for pair in usual.items())
    return chunk(5, payload + b"\0\0" * (count // 32))


def scattered(count):
    """Every sample is on a block of its own."""
    yield facts(fact("mapping", id=1, process=1, start=G, end=1 << 46, name="[anon]", backing=1))
    for done in range(0, count, CHUNK_SAMPLES):
        addresses = rising("address", G + (done << 21), 21, CHUNK_SAMPLES)
        yield samples(CHUNK_SAMPLES, addresses + constant("mapping", 1))


def churn(count):
    """Every sample is in a new shared object, which takes the place of the one before."""
    place = dict(process=1, start=G, end=G + 4 * K, name="/memfd:buffer", backing=3)
    for first in range(1, count, CHURN_CHUNK):
        ids = range(first, first + CHURN_CHUNK)
        yield facts(*(fact("shared", id=i) + fact("mapping", id=i, shared=i, **place) for i in ids))
        yield samples(CHURN_CHUNK, constant("address", G) + rising("mapping", first, 0, CHURN_CHUNK))


if __name__ == "__main__":
    body = {"scattered": scattered, "churn": churn}[sys.argv[1]](int(sys.argv[2]))
    sys.stdout.buffer.writelines([start("faults"), *body, end()])
