#!/usr/bin/env python3
"""Writes recordings with known contents: recordings.py DIRECTORY.

It shares no code with pagesnoop and follows pagesnoop.data(5) alone, so it also checks that page.
"""

import pathlib
import struct
import sys
import zlib

K, M, G = 1 << 10, 1 << 20, 1 << 30
SECOND = 10**9

FACTS = {
    "header": "architecture big_endian base_page_size pmd_size cacheline_size start_time source "
    "target hostname kernel_release producer lacks_page_scan calibration has_origins",
    "event": "id name meaning period_unit frequency period min_latency op",
    "process": "id pid",
    "thread": "id process tid comm",
    "cgroup": "id path",
    "shared": "id device inode name",
    "mapping": "id process start end name backing shared offset hugetlb role bulk",
    "object": "id path build_id",
    "symbol": "id object name size",
    "site": "id object offset function line instruction file inlined type field field_offset "
    "field_size",
    "loss": "time lost throttled",
    "totals": "time cpu_time user_time system_time faults",
    "warning": "text",
    "end": "time",
    **dict.fromkeys(["setting", "process_snapshot", "mapping_snapshot", "residency"]),
    "frame": "id parent site kind",
    "data_type": "id name alias size members",
}
COLUMNS = (
    "time event period thread cgroup cpu mode ip site address accuracy cause mapping variable "
    "page_shift page_kind folio_shift node op level tlb latency tlb_latency probed stack "
    "origin_below origin_above"
).split()


def varint(number):
    out = bytearray()
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    return bytes(out) + bytes([number])


def sized(data):
    return varint(len(data)) + data


def deflated(data):
    stream = zlib.compressobj(9, wbits=-15)
    return stream.compress(data) + stream.flush()


def packed(data):
    return varint(len(data)) + min(data, deflated(data), key=len)


def chunk(tag, payload, length=None):
    head = struct.pack("<III", tag, length or len(payload), zlib.crc32(payload))
    return head + struct.pack("<I", zlib.crc32(head)) + payload


def field(tag, value):
    if isinstance(value, int):
        return varint(2 * tag) + varint(value)
    return varint(2 * tag + 1) + sized(value if isinstance(value, bytes) else value.encode())


def fact(kind, /, extra=b"", **values):
    names = FACTS[kind].split()
    body = b"".join(field(2 * names.index(name), value) for name, value in values.items())
    return varint(2 * (list(FACTS).index(kind) + 1)) + sized(body + extra)


def facts(*entries):
    return chunk(3, sized(b"".join(entries)))


def column(name, body):
    return varint(2 * (COLUMNS.index(name) + 1)) + sized(body)


def samples(rows, extra=b""):
    payload = varint(max(row.get("time", 0) for row in rows) * 1000) + varint(len(rows))
    for name in COLUMNS:
        numbers = b"".join(varint(row.get(name, 0)) for row in rows)
        payload += column(name, varint(1) + varint(0) + varint(0) + packed(numbers))
    return chunk(5, payload + extra)


def preamble(version=1):
    return b"\x89PSNOOP\n" + struct.pack("<I", version)


def start(source="timer", base=4 * K, pmd=2 * M, **header):
    event = {
        "timer": dict(name="cpu-clock", meaning=1, period_unit="ns", frequency=1000),
        "faults": dict(name="faults", meaning=2, period_unit="faults", period=1),
        "pebs": dict(name="loads", meaning=3, period_unit="events", frequency=4000, op=1),
    }[source]
    sizes = dict(base_page_size=base, pmd_size=pmd, cacheline_size=64)
    return preamble() + facts(
        fact("header", source=source, target="server (pid 100)", **sizes, **header),
        fact("event", id=1, **event),
        fact("process", id=1, pid=100),
        fact("thread", id=1, process=1, tid=100, comm="server"),
    )


def end(cpu_time=SECOND, time=4 * SECOND):
    times = dict(cpu_time=cpu_time, user_time=cpu_time, system_time=0)
    return facts(fact("totals", time=time, faults=7, **times), fact("end", time=time))


def run(count, address=0, step=0, **values):
    row = dict(event=1, period=SECOND // 1000, thread=1, cpu=1, accuracy=2 if address else 0, op=1)
    return [row | dict(address=address + i * step) | values for i in range(count)]


def spread(rows):
    """Deals the rows out evenly over four seconds."""
    for index, row in enumerate(rows):
        row["time"] = index % 4 * 10**6 + index
    return sorted(rows, key=lambda row: row["time"])


def server(source="timer"):
    """Two processes; of 1,000 samples 800 have an address or a mapping."""
    base, thp = dict(page_shift=12, page_kind=1), dict(page_shift=21, page_kind=2)
    hugetlb = dict(page_shift=30, page_kind=3)
    worker = dict(thread=2, cgroup=1, cpu=2)
    segment = dict(name="/SYSV00000051", backing=3, shared=1, hugetlb=1)
    heap = dict(id=1, process=1, start=G, name="[heap]", backing=1)
    described = facts(
        fact("process", id=2, pid=99),
        fact("thread", id=2, process=2, tid=101, comm="worker"),
        fact("cgroup", id=1, path="/db.slice"),
        fact("shared", id=1, name="/SYSV00000051"),
        fact("mapping", end=G + M, bulk=1, **heap),
        fact("mapping", id=2, process=1, start=4 * G, end=5 * G, **segment),
        fact("mapping", id=3, process=2, start=8 * G, end=9 * G, **segment),
        fact("mapping", id=4, process=1, start=2 * G, end=2 * G + 8 * M, name="[stack]", bulk=1),
        fact("object", id=1, path="/opt/server"),
        fact("symbol", id=1, object=1, name="lookup"),
        fact("symbol", id=2, object=1, name="table"),
        fact("site", id=1, object=1, offset=0x10, function=1, line="table.c:88"),
        fact("site", id=2, object=1, offset=0x20),
        fact("site", id=3, object=1, offset=0x30),
    )
    rows = (
        run(300, G, 2 * K, mapping=1, site=1, variable=2, **base)
        + run(200, G + 2 * M, 64, mapping=1, site=2, **thp)
        + run(60, 4 * G, 8, mapping=2, site=3, op=2, **hugetlb)
        + run(40, 8 * G, 8, mapping=3, site=3, op=2, **hugetlb, **worker)
        + run(100, 2 * G, mapping=4, site=1, **base)
        + run(80, G + 4 * M, mapping=1, site=1)
        + run(20, mapping=1, site=1, cause=2, accuracy=4)
        + run(160, cause=1, site=1)
        + run(40, cause=3, site=3)
    )
    later = facts(
        fact("mapping", end=G + 64 * M, bulk=2, **heap),
        fact("symbol", id=3, object=1, name="compiled_late"),
        fact("site", id=3, object=1, offset=0x30, function=3),
    )
    return start(source) + described + samples(spread(rows)) + later + end()


def two_events(stores=5):
    page = dict(page_shift=12, page_kind=1, accuracy=1)
    rows = (
        run(3, G, period=10, tlb=2, latency=300, level=5, tlb_latency=40, **page)
        + run(1, G, period=70, tlb=1, level=1, **page)
        + run(stores, G, period=1000, event=2, op=2, **page)
    )
    second = fact("event", id=2, name="stores", meaning=3, op=2)
    return start("pebs") + facts(second, fact("loss", lost=12, throttled=2)) + samples(rows) + end()


def vdso():
    """Two processes read their own [vdso] at one address; half of the samples are on a huge page."""
    image = dict(start=8 * G, end=8 * G + 8 * K, name="[vdso]", backing=4)
    described = facts(
        fact("process", id=2, pid=200),
        fact("thread", id=2, process=2, tid=200),
        fact("mapping", id=1, process=1, **image),
        fact("mapping", id=2, process=2, **image),
    )
    rows = (
        run(3, 8 * G, mapping=1, page_shift=12)
        + run(2, 8 * G, mapping=2, thread=2, page_shift=12)
        + run(5, G, page_shift=21)
    )
    return start() + described + samples(rows) + end(cpu_time=10**7)


def renamed():
    """A mapping turns out to be the heap after 3 of its 5 samples."""
    heap = dict(id=1, process=1, start=G, end=G + M, backing=1)
    before = facts(fact("mapping", name="[anon]", **heap)) + samples(run(3, G, mapping=1))
    after = facts(fact("mapping", name="[heap]", **heap)) + samples(run(2, G, mapping=1))
    return start() + before + after + end()


def globals_():
    """The .bss of a program and that of a library."""
    bss = dict(process=1, name="[anon]", backing=1, role=2)
    described = facts(
        fact("mapping", id=1, start=G, end=G + M, **bss),
        fact("mapping", id=2, start=2 * G, end=2 * G + M, **bss),
        fact("object", id=1, path="/opt/server"),
        fact("object", id=2, path="/lib/libz.so.1"),
        fact("symbol", id=1, object=1, name="table"),
        fact("symbol", id=2, object=2, name="window"),
    )
    rows = run(1, G, mapping=1) + run(2, G, mapping=1, variable=1)
    return start() + described + samples(rows + run(1, 2 * G, mapping=2, variable=2)) + end()


def unsized():
    """Only the small mapping has a known page size."""
    described = facts(
        fact("mapping", id=1, process=1, start=G, end=2 * G, bulk=2),
        fact("mapping", id=2, process=1, start=4 * G, end=4 * G + M, bulk=1),
    )
    rows = run(4, G, mapping=1) + run(6, 4 * G, mapping=2, page_shift=12)
    return start() + described + samples(rows) + end(cpu_time=10**7)


def hostile_names():
    names = [b'a,"b"\nc', b"\x1b[2J<script>", b"=1+1", b"\xff\\", "gr\u00fc\u00df\u202e".encode()]
    described = []
    rows = []
    for id_, name in enumerate(names, 1):
        described += [
            fact("thread", id=id_ + 1, process=1, tid=id_, comm=name),
            fact("mapping", id=id_, process=1, start=id_ * G, end=id_ * G + M, name=name),
            fact("warning", text=name),
        ]
        rows += run(10 - id_, id_ * G, thread=id_ + 1, mapping=id_)
    return start() + facts(*described) + samples(rows) + end()


def one_sample(extra=b"", **values):
    return samples(run(1, G, **values), extra)


def odd_files():
    """What goes between the start and the end of a file, by the file's name."""
    bomb = deflated(bytes(64 * M))
    constant_event = column("event", varint(0) + varint(1))
    deltas = varint(2) + varint(G + 1) + varint(12) + packed(bytes([0, 4, 1]))
    bits = varint(3) + varint(10) + varint(1) + varint(3) + struct.pack("<H", 0o705)
    codings = constant_event + column("address", deltas) + column("period", bits) + b"\0\0"
    return {
        "codings": chunk(5, b"\0\3" + codings),
        "bad-bits": chunk(5, b"\0\6" + constant_event + column("period", bits)),
        "optional": chunk(200, b"later")
        + facts(varint(200) + sized(b"x"), fact("cgroup", field(80, "later"), id=1))
        + one_sample(varint(200) + sized(b"later")),
        "newer-chunk": chunk(201, b"later"),
        "newer-fact": facts(varint(201) + sized(b"x")),
        "newer-field": facts(fact("cgroup", field(81, 1), id=1)),
        "newer-column": one_sample(varint(201) + sized(b"later")),
        "bad-id": one_sample(mapping=1),
        "bad-event": one_sample(event=0),
        "bad-shift": one_sample(page_shift=64),
        "bad-cause": one_sample(cause=6),
        "bad-sequence": facts(fact("cgroup", id=1 << 40)),
        "bad-extent": facts(fact("mapping", id=1, start=2, end=1)),
        "bad-header": facts(fact("header")),
        "bad-ending": end(),
        "limit-chunk": chunk(200, b"", length=0xFFFFFFFF),
        "limit-name": facts(fact("cgroup", id=1, path="a" * 16384)),
        "limit-events": facts(*(fact("event", id=i) for i in range(2, 4098))),
        "limit-warnings": facts(*[fact("warning", text="w")] * 1025),
        "limit-samples": chunk(5, b"\0" + varint(1 << 40) + constant_event),
        "limit-density": chunk(5, b"\0" + varint(65536) + constant_event),
        "limit-facts": chunk(3, varint(64 * M) + bomb),
        "limit-inflation": chunk(3, packed(fact("loss") * 100000)),
        "limit-column": chunk(5, b"\0\1" + column("event", b"\1\1\0" + varint(64 * M) + bomb)),
        "bad-size": chunk(3, varint(1000) + bomb),
    }


def main():
    files = {name: start() + body + end() for name, body in odd_files().items()}
    large = dict(page_shift=14, page_kind=1)
    files |= {
        "server": server(),
        "faults": server("faults"),
        "events": two_events(),
        "few-stores": two_events(stores=1),
        "vdso": vdso(),
        "renamed": renamed(),
        "globals": globals_(),
        "unsized": unsized(),
        "unsampled": start() + end(),
        "longer": start() + end(2 * SECOND, 8 * SECOND),
        "names": hostile_names(),
        "asleep": start() + end(cpu_time=10**6),
        "16k": start(base=16 * K, pmd=32 * M) + samples(run(8, G, 8 * M, **large)) + end(),
        "version-2": preamble(2),
        "bad-pages": start(base=4097),
    }
    for name, contents in files.items():
        pathlib.Path(sys.argv[1], name + ".data").write_bytes(contents)


if __name__ == "__main__":
    main()
