"""`report --truth-from --id` as a whole process, beside a script that only joins and counts in DuckDB.

Run: python tests/benchmarks/join.py [MILLIONS]   (20 million ids write 2 GB to a temporary folder)
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from report import compile_package, measure

BARE = """import duckdb, sys
query = f"SELECT y, p, count(*) FROM '{sys.argv[1]}' JOIN '{sys.argv[2]}' USING (id) GROUP BY ALL"
print(duckdb.sql(query))"""
IDS = {"whole numbers": "i", "UUIDs": "md5(i::VARCHAR)::UUID"}


def write_logs(served, labels, rows, id):
    """The labels come in another order, and one prediction in 50 has none."""
    import duckdb

    duckdb.sql("SET enable_progress_bar = false")
    duckdb.sql(f"COPY (SELECT {id} AS id, hash(i) % 2 AS p FROM range({rows}) AS t(i)) TO '{served}'")
    shuffled = f"SELECT j * 7919 % {rows} AS i FROM range({rows}) AS t(j) WHERE j % 50 > 0"
    duckdb.sql(f"COPY (SELECT {id} AS id, hash(i, 1) % 2 AS y FROM ({shuffled})) TO '{labels}'")


def main(millions):
    compile_package()
    print("| Ids | `report` | DuckDB alone | Ratio | By the clock | Peak memory |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        served, labels = (str(Path(folder, name)) for name in ("served.csv", "labels.csv"))
        words = ["report", served, "--truth-from", labels, "--id", "id", "--true", "y", "--pred", "p"]
        for name in IDS if millions == 1 else ["UUIDs"]:
            # In another process, since a child's peak memory starts from its parent's.
            subprocess.run(
                [sys.executable, __file__, served, labels, f"{millions}000000", IDS[name]], check=True
            )
            runs = range(5 if millions == 1 else 1)
            ours = [measure("-m", "stream_metrics", *words) for _ in runs]
            seconds, peak = min(run[1] for run in ours), max(run[2] for run in ours)
            theirs = [measure("-c", BARE, served, labels) for _ in runs]
            bare, clock = min(run[1] for run in theirs), min(ours)[0] / min(theirs)[0]
            times = f"{seconds:.2f} CPU s | {bare:.2f} CPU s | {seconds / bare:.1f} | {clock:.1f}"
            print(f"| {millions} million {name} | {times} | {peak:.0f} MB |")


if __name__ == "__main__":
    if sys.argv[2:]:
        write_logs(*sys.argv[1:])
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 1)
