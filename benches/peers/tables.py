"""Times a query of `rankflow-records table` in DuckDB, on tables that are in memory."""

import json
import sys
import time

import duckdb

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

name, folder = sys.argv[1:]
tables, query, weight = QUERIES[name]
database = duckdb.connect(config={"threads": 2})
database.execute("SET enable_progress_bar = false")
for table in tables:
    database.execute(f"CREATE TABLE {table} AS FROM read_json(?)", [f"{folder}/{table}.jsonl"])
start = time.perf_counter()
database.execute(f"CREATE TABLE result AS {query}")
seconds = time.perf_counter() - start
[(checksum,)] = database.execute(f"SELECT sum({weight}) FROM result").fetchall()
print(json.dumps({"seconds": seconds, "checksum": f"{checksum:016x}"}))
