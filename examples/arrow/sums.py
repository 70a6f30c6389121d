#!/usr/bin/env python3
"""Hands pyarrow's batches to sums.cpp. They need the columns `shop`, `time` and `cents`.

Usage: sums.py LIBRARY FILE.parquet
"""

import csv
import ctypes
import sys
from ctypes import c_char_p, c_int64, c_size_t, c_void_p
from importlib import import_module
from typing import Any

# A shop, the start of a minute in milliseconds, the number of sales and their cents.
Row = tuple[str | None, int, int, int]


def address(capsule: object, name: bytes) -> c_void_p:
    """That of the struct in one of Arrow's capsules."""
    unwrap = ctypes.pythonapi.PyCapsule_GetPointer
    unwrap.restype, unwrap.argtypes = c_void_p, [ctypes.py_object, c_char_p]
    return c_void_p(unwrap(capsule, name))


def sum_sales(library: ctypes.CDLL, reader: Any, parallelism: int) -> list[Row]:
    rows: list[Row] = []

    def report(shop: int | None, size: int, start: int, sales: int, cents: int) -> None:
        name = None if shop is None else ctypes.string_at(shop, size).decode()
        rows.append((name, start, sales, cents))

    callback = ctypes.CFUNCTYPE(None, c_void_p, c_size_t, c_int64, c_int64, c_int64)(report)
    capsule, error = reader.__arrow_c_stream__(), ctypes.create_string_buffer(1024)
    stream = address(capsule, b"arrow_array_stream")
    library.sum_sales.restype = ctypes.c_bool
    if not library.sum_sales(stream, c_size_t(parallelism), callback, error, c_size_t(len(error))):
        raise RuntimeError(error.value.decode(errors="replace"))
    return rows


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    file = import_module("pyarrow.parquet").ParquetFile(sys.argv[2])
    batches = import_module("pyarrow").RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches())
    csv.writer(sys.stdout).writerows(sum_sales(ctypes.CDLL(sys.argv[1]), batches, 2))
