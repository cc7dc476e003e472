"""Times a query of `rankflow-records table` or `rankflow-files query` in DuckDB or Polars.

tables.py prepare FOLDER                        writes each table of JSON Lines in the other formats
tables.py memory QUERY FOLDER                   DuckDB, on tables that are in memory
tables.py duckdb QUERY FOLDER EXTENSION [BYTES] from files to a file, within so much memory
tables.py polars QUERY FOLDER EXTENSION
"""

import json
import sys
import time
from pathlib import Path

import duckdb
import polars as pl

JOIN = """SELECT key, o.label, o.amount, c.label AS name, c.amount AS credit
    FROM {0}_orders o JOIN {0}_customers c USING (key)"""
# The tables, the query, and the weight of each row of its result in the checksum.
QUERIES = {
    "sum": (["rows"], "SELECT id1, sum(v1) AS total FROM rows GROUP BY id1", "total * total"),
    "sum-and-mean": (
        ["rows"],
        "SELECT id3, sum(v1) AS total, avg(v2) AS mean FROM rows GROUP BY id3",
        "total * floor(mean)::BIGINT",
    ),
    "median": (
        ["rows"],
        "SELECT id4, id5, median(v2) AS middle FROM rows GROUP BY id4, id5",
        "floor(middle)::BIGINT",
    ),
    "join-large": (["large_orders", "large_customers"], JOIN.format("large"), "amount * credit"),
    "join-small": (["small_orders", "small_customers"], JOIN.format("small"), "amount * credit"),
    "sort": (["rows"], "SELECT * FROM rows ORDER BY id3, v2", "id4 * v1"),
    "distinct": (["rows"], "SELECT DISTINCT id1, id3 FROM rows", "1"),
    "nested": (
        ["events"],
        "SELECT user.country, sum(amount) AS total FROM events WHERE user.age >= 18 AND len(tags) > 0 GROUP BY 1",
        "total * total",
    ),
}


def in_polars(name: str, tables: list[pl.LazyFrame]) -> pl.LazyFrame:
    rows, total = tables[0], pl.col("v1").sum().alias("total")
    if name.startswith("join"):
        return rows.join(tables[1].rename({"label": "name", "amount": "credit"}), on="key")
    if name == "nested":
        user = pl.col("user").struct
        adults = rows.filter((user.field("age") >= 18) & (pl.col("tags").list.len() > 0))
        return adults.group_by(user.field("country")).agg(pl.col("amount").sum().alias("total"))
    return {
        "sum": rows.group_by("id1").agg(total),
        "sum-and-mean": rows.group_by("id3").agg(total, pl.col("v2").mean().alias("mean")),
        "median": rows.group_by("id4", "id5").agg(pl.col("v2").median().alias("middle")),
        "sort": rows.sort("id3", "v2"),
        "distinct": rows.select("id1", "id3").unique(),
    }[name]


def scan(path: Path) -> pl.LazyFrame:
    if path.suffix == ".csv":
        return pl.scan_csv(path)
    return pl.scan_parquet(path) if path.suffix == ".parquet" else pl.scan_ndjson(path)


def prepare(folder: Path) -> None:
    for table in folder.glob("*.jsonl"):
        for extension in "parquet", "jsonl.gz" if table.stem == "events" else "csv":
            database.execute(f"COPY (FROM '{table}') TO '{table.with_suffix('.' + extension)}'")


def time_query(tool: str, name: str, folder: Path, extension: str = "jsonl", memory: str = "") -> None:
    tables, query, weight = QUERIES[name]
    paths = [folder / f"{table}.{extension}" for table in tables]
    result = folder / ("result.parquet" if extension == "parquet" else "result.csv")
    if memory:
        database.execute(f"SET memory_limit = '{memory}B'; SET temp_directory = '{folder}/spill'")
    start = time.perf_counter()
    if tool == "memory":
        for table, path in zip(tables, paths, strict=True):
            database.execute(f"CREATE TABLE {table} AS FROM read_json(?)", [str(path)])
        start = time.perf_counter()
        database.execute(f"CREATE TABLE result AS {query}")
    elif tool == "duckdb":
        if name != "sort":
            database.execute("SET preserve_insertion_order = false")
        # Its usual buffers alone would not fit in a small budget.
        source = "read_csv('{}', buffer_size = 1000000)" if memory else "'{}'"
        files = ", ".join(
            f"{table} AS (FROM {source.format(path)})" for table, path in zip(tables, paths, strict=True)
        )
        database.execute(f"COPY (WITH {files} {query}) TO '{result}'")
    else:
        frame = in_polars(name, [scan(path) for path in paths])
        (
            frame.sink_parquet(result, compression="snappy")
            if extension == "parquet"
            else frame.sink_csv(result)
        )
    seconds = time.perf_counter() - start
    database.execute("RESET memory_limit")
    source = "result" if tool == "memory" else f"'{result}'"
    [(checksum,)] = database.execute(f"SELECT sum({weight}) FROM {source}").fetchall()
    result.unlink(missing_ok=True)
    print(json.dumps({"seconds": seconds, "checksum": f"{int(checksum):016x}"}))


database = duckdb.connect(config={"threads": 2})
database.execute("SET enable_progress_bar = false")
if sys.argv[1] == "prepare":
    prepare(Path(sys.argv[2]))
else:
    time_query(sys.argv[1], sys.argv[2], Path(sys.argv[3]), *sys.argv[4:])
