#!/usr/bin/env python3
"""Checks examples/arrow against DuckDB, and the library's reading of each format against pyarrow.

Usage: against_duckdb.py LIBRARY, with examples/arrow on PYTHONPATH.
"""

import ctypes
import gc
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from ctypes import byref, c_char_p, c_size_t, c_uint32, c_void_p
from decimal import Decimal
from importlib import import_module
from typing import Any

from sums import address, sum_sales

duckdb, pa, parquet = map(import_module, ["duckdb", "pyarrow", "pyarrow.parquet"])
LIBRARY = ctypes.CDLL(sys.argv[1])
ROWS = 40_000
QUERY = """
    select shop, epoch_ms(time_bucket(interval 1 minute, time)), count(*), coalesce(sum(cents), 0)
    from read_parquet(?) where time is not null group by all
"""


def write_sales(path: str) -> None:
    """The times cross 1970, and are up to 9 s out of order."""
    draw = random.Random(1)
    shops = ["", "a", "Zoë's café", "x" * 200, *(f"shop number {n}" for n in range(300))]

    def with_nulls(items: Iterable[object]) -> list[object]:
        return [None if draw.random() < 0.05 else item for item in items]

    times = (20_000 * (row - ROWS // 4) - draw.randrange(9_000_000) for row in range(ROWS))
    columns = {
        "tags": pa.array(with_nulls([row] * (row % 3) for row in range(ROWS))),
        "shop": pa.array(with_nulls(draw.choices(shops, k=ROWS))),
        "time": pa.array(with_nulls(times), pa.timestamp("us")),
        "cents": pa.array(with_nulls(draw.randrange(-500, 90_000) for _ in range(ROWS))),
    }
    parquet.write_table(pa.table(columns), path, row_group_size=9000)


def slices(path: str) -> Iterator[Any]:
    """Cuts each of the file's batches at odd rows. One slice is empty."""
    for batch in parquet.ParquetFile(path).iter_batches(4096, use_threads=False):
        yield from (batch[start:end] for start, end in [(0, 3), (3, 3), (3, 1501), (1501, None)])


def reader(path: str, types: dict[str, Any], batches: Iterator[Any] | None = None) -> Any:
    schema = pa.schema((it.name, types.get(it.name, it.type)) for it in parquet.read_schema(path))
    # A cast makes a new array, so that is sliced again.
    padded = (pa.concat_batches([it, it]).cast(schema)[len(it) :] for it in slices(path))
    return pa.RecordBatchReader.from_batches(schema, batches or (padded if types else slices(path)))


def failure(batches: Any) -> str:
    try:
        sum_sales(LIBRARY, batches, 2)
    except RuntimeError as error:
        return str(error)
    raise AssertionError("the job has succeeded")


def check_sums(path: str) -> None:
    expected = Counter(duckdb.execute(QUERY, [path]).fetchall())
    assert len(expected) > 4000 and any(row[0] is None for row in expected)
    for parallelism, types in [
        (1, {}),
        (3, {}),
        (2, {"shop": pa.string_view(), "time": pa.timestamp("ns", "UTC"), "cents": pa.int32()}),
        (4, {"shop": pa.dictionary(pa.int16(), pa.string()), "cents": pa.decimal128(20, 0)}),
    ]:
        assert Counter(sum_sales(LIBRARY, reader(path, types), parallelism)) == expected, types

    def breaking() -> Iterator[Any]:
        yield from slices(path)
        raise OSError("the disk is gone")

    assert "the disk is gone" in failure(reader(path, {}, breaking()))
    assert '"cents" ("g") cannot be read as int64' in failure(reader(path, {"cents": pa.float64()}))
    print(f"arrow: {len(expected)} sums of {ROWS} rows are DuckDB's")


class Column(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("cell_type", c_uint32)]


class Cell(ctypes.Structure):
    _fields_ = [("bits", ctypes.c_int64), ("size", c_uint32), ("is_null", c_uint32)]


INT64, UINT64, DOUBLE, TEXT, OR_NULL = 2, 3, 4, 5, 256


def item_of(cell: Cell, cell_type: int) -> object:
    if cell.is_null:
        return None
    if cell_type == TEXT:
        return ctypes.string_at(cell.bits, cell.size)
    plain: Any = {INT64: ctypes.c_int64, UINT64: ctypes.c_uint64, DOUBLE: ctypes.c_double}[cell_type]
    return plain.from_buffer(cell).value


def check_format(array: Any, cell_type: int = 0, items: list[Any] | None = None) -> None:
    """A slice of a struct of a slice must read as `items`, and come back from an export as it was."""
    padded = pa.concat_arrays([array] * 3)[len(array) :]
    table = pa.StructArray.from_arrays([padded], ["it"])[len(array) :]
    (schema, data), made = table.__arrow_c_array__(), c_void_p()
    structs = address(data, b"arrow_array"), address(schema, b"arrow_schema")
    assert LIBRARY.corepost_arrow_import(*structs, byref(made)) == 0, array.type
    LIBRARY.corepost_object_arrow.restype = c_void_p
    batch, cells = c_void_p(LIBRARY.corepost_object_arrow(made)), (Cell * len(array))()
    column = Column(b"it", (cell_type or INT64) | OR_NULL)
    status = LIBRARY.corepost_arrow_read(batch, column, cells, c_size_t(len(cells)))
    assert (None if status else [item_of(it, cell_type) for it in cells]) == items, array.type
    assert LIBRARY.corepost_arrow_export(batch, *structs) == 0
    LIBRARY.corepost_object_free(made)
    assert pa.Array._import_from_c_capsule(schema, data).equals(table), array.type


def check_formats() -> None:
    for bits in (8, 16, 32, 64):
        for name, cell_type, items in [
            ("int", INT64, [-(1 << bits - 1), None, 7]),
            ("uint", UINT64, [(1 << bits) - 1, None, 7]),
        ]:
            check_format(pa.array(items, getattr(pa, f"{name}{bits}")()), cell_type, items)
    for kind in [pa.date32(), pa.time32("s"), pa.time64("ns"), pa.duration("us"), pa.timestamp("s")]:
        check_format(pa.array([1, None, 0], kind), INT64, [1, None, 0])
    check_format(pa.array([True, None, False]), INT64, [1, None, 0])
    check_format(pa.nulls(2), TEXT, [None, None])
    check_format(pa.array([], pa.string()), TEXT, [])
    for kind in [pa.float32(), pa.float64()]:
        check_format(pa.array([1.5, None], kind), DOUBLE, [1.5, None])
    for kind in [pa.decimal32(5, 2), pa.decimal64(5, 2), pa.decimal128(5, 2)]:
        check_format(pa.array([Decimal("-1.25"), None], kind), INT64, [-125, None])
        check_format(pa.array([Decimal("-1.25"), None], kind), DOUBLE, [-1.25, None])
    texts = [b"", None, b"twelve bytes", b"thirteen bytes"]
    for kind in ["string", "large_string", "string_view", "binary", "large_binary", "binary_view"]:
        check_format(pa.array(texts, getattr(pa, kind)()), TEXT, texts)
    check_format(pa.array(texts).dictionary_encode(null_encoding="encode"), TEXT, texts)
    check_format(pa.array([b"ab", None], pa.binary(2)), TEXT, [b"ab", None])

    numbers, kinds = pa.array([1, 2]), pa.array([0, 1], pa.int8())
    lists = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view, lambda it: pa.list_(it, 1)]
    for carried in [
        *(pa.array([[1], None], of(pa.int8())) for of in lists),
        pa.array([[(1, 2)]], pa.map_(pa.int8(), pa.int8())),
        pa.array([Decimal(1)], pa.decimal256(5)),
        pa.array([(1, 2, 3)], pa.month_day_nano_interval()),
        pa.UnionArray.from_sparse(kinds, [numbers, numbers]),
        pa.UnionArray.from_dense(kinds, pa.array([1, 0], pa.int32()), [numbers, numbers]),
        pa.RunEndEncodedArray.from_arrays([2, 5], numbers),
    ]:
        check_format(carried)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        write_sales(f"{directory}/sales.parquet")
        check_sums(f"{directory}/sales.parquet")
    check_formats()
    gc.collect()
    assert pa.total_allocated_bytes() == 0, "an array has not been released"
    print("arrow: each format reads as in pyarrow, and every array has been released")


if __name__ == "__main__":
    main()
