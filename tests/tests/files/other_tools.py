"""Has pyarrow, DuckDB and Polars write a table into a folder, or checks that they read that table from its files."""

import sys
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa
from pyarrow import csv, dataset, feather, json, parquet

NESTED = ["tags", "part"]
START = datetime(1969, 12, 31, 23, 0, 0, 123456, tzinfo=UTC)
TEXTS = ["007", 'say "hi", go', "two\nlines", "Łódź", None]
TABLE = pa.table(
    {
        "id": pa.array(range(3000), pa.int64()),
        "group": [f"g {row % 3}" for row in range(3000)],
        "flag": [row % 2 == 0 for row in range(3000)],
        "ratio": [None if row % 7 == 0 else row / 8 for row in range(3000)],
        "text": [TEXTS[row % 5] for row in range(3000)],
        "day": [date(1969, 1, 1) + timedelta(days=row) for row in range(3000)],
        "at": pa.array([START + timedelta(seconds=row) for row in range(3000)], pa.timestamp("us", "UTC")),
        "price": pa.array([Decimal(row - 50) / 100 for row in range(3000)], pa.decimal128(9, 2)),
        "tags": [["a", "b"][: row % 3] for row in range(3000)],
        "part": pa.array(
            [None if row % 4 == 0 else {"name": f"p{row}", "weight": 0.5} for row in range(3000)],
            pa.struct({"name": pa.string(), "weight": pa.float32()}),
        ),
    }
)
FLAT = TABLE.drop_columns(NESTED)
FLOATS = TABLE.set_column(7, "price", pa.array([(row - 50) / 100 for row in range(3000)]))
database = duckdb.connect()
database.execute("SET TimeZone = 'UTC'")


def write(folder: Path) -> None:
    for codec in "none", "snappy", "gzip", "brotli", "lz4", "zstd":
        parquet.write_table(TABLE, folder / f"pyarrow-{codec}.parquet", compression=codec, row_group_size=700)
    coded = TABLE.set_column(1, "group", TABLE["group"].dictionary_encode())
    parquet.write_table(coded, folder / "pyarrow-pages.parquet", data_page_version="2.0", data_page_size=999)
    parquet.write_table(TABLE, folder / "pyarrow-spark.parquet", flavor="spark", store_schema=False)
    parquet.write_to_dataset(TABLE, folder / "pyarrow-folders.parquet", partition_cols=["group", "flag"])
    for codec in "uncompressed", "lz4", "zstd":
        feather.write_feather(coded, folder / f"pyarrow-{codec}.arrow", compression=codec, chunksize=500)
    with pa.ipc.new_stream(folder / "pyarrow.arrows", coded.schema) as stream:
        stream.write_table(coded, 500)
    with pa.CompressedOutputStream(str(folder / "pyarrow.csv.bz2"), "bz2") as packed:
        csv.write_csv(FLAT, packed)
    for name, table, options in [
        ("duckdb.parquet", "TABLE", ""),
        ("duckdb-2.parquet", "TABLE", "(PARQUET_VERSION v2, COMPRESSION zstd)"),
        ("duckdb-folders.parquet", "TABLE", '(FORMAT parquet, PARTITION_BY "group")'),
        ("duckdb.csv.zst", "FLAT", ""),
        ("duckdb-folders.csv", "FLAT", '(FORMAT csv, PARTITION_BY "group")'),
        ("duckdb.jsonl.gz", "FLOATS", ""),
        ("duckdb.json", "FLOATS", "(ARRAY)"),
    ]:
        database.register("source", globals()[table])
        database.execute(f"COPY source TO '{folder / name}' {options}")
    pl.DataFrame(TABLE).write_parquet(folder / "polars.parquet")
    pl.DataFrame(TABLE).with_columns(pl.col("group").cast(pl.Categorical)).write_ipc(folder / "polars.arrow")
    pl.DataFrame(FLAT).write_csv(folder / "polars.csv")
    pl.DataFrame(FLOATS).write_ndjson(folder / "polars.jsonl")


def in_duckdb(source: str) -> Any:
    return pa.table(database.sql(f"FROM {source}"))


def readers(path: Path) -> Iterator[Callable[[], Any]]:
    kind = path.name.split(".")[1]
    files = f"{path}/**/*.{path.name.split('.', 1)[1]}" if path.is_dir() else str(path)
    if kind == "parquet":
        yield lambda: parquet.read_table(path)
        yield lambda: in_duckdb(f"'{files}'")
        yield lambda: pl.read_parquet(path).to_arrow()
    elif kind == "arrow":
        yield lambda: dataset.dataset(path, format="ipc").to_table()
        yield lambda: pl.read_ipc(files).to_arrow()
    elif kind == "arrows":
        yield lambda: pa.ipc.open_stream(path).read_all()
        yield lambda: pl.read_ipc_stream(path).to_arrow()
    elif kind == "csv":
        nulls = csv.ConvertOptions(strings_can_be_null=True)
        yield lambda: csv.read_csv(
            path, parse_options=csv.ParseOptions(newlines_in_values=True), convert_options=nulls
        )
        if path.suffix != ".bz2":
            yield lambda: in_duckdb(f"'{files}'")
            yield lambda: pl.read_csv(path, try_parse_dates=True).to_arrow()
    elif kind == "jsonl":
        yield lambda: json.read_json(path)
        yield lambda: in_duckdb(f"'{files}'")
        yield lambda: pl.read_ndjson(path).to_arrow()
    else:
        yield lambda: in_duckdb(f"'{files}'")
        yield lambda: pl.read_json(path).to_arrow()


def check(folder: Path) -> None:
    for path in sorted(folder.iterdir()):
        is_text = "json" in path.name or "csv" in path.name
        expected = FLOATS if is_text else TABLE
        expected = expected.drop_columns(NESTED) if "csv" in path.name else expected
        for number, read in enumerate(readers(path)):
            found = read()
            assert sorted(found.column_names) == sorted(expected.column_names), (path, number, found.schema)
            for name in [] if is_text else ["day", "at", "price"]:
                assert found[name].type.id == expected[name].type.id, (path, number, found.schema)
            found = found.select(expected.column_names).cast(expected.schema).sort_by("id")
            assert found.equals(expected), (path, number, found)
            print(path.name, number)


{"write": write, "check": check}[sys.argv[1]](Path(sys.argv[2]))
