#!/usr/bin/env python3
"""Prints a file, and everything that a deflate stream starting anywhere in it inflates to."""

import sys
import zlib

data = open(sys.argv[1], "rb").read()
sys.stdout.buffer.write(data)
for offset in range(len(data)):
    try:
        sys.stdout.buffer.write(zlib.decompressobj(wbits=-15).decompress(data[offset:]))
    except zlib.error:
        pass
