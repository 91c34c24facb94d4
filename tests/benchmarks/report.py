"""`stream-metrics report` as a whole process, beside a Polars script that only counts the pairs.

Run: python tests/benchmarks/report.py   (it writes up to 1.2 GB to a temporary folder)
"""

import compileall
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

POLARS = "import polars as pl, sys; print(pl.scan_csv(sys.argv[1]).group_by('y', 'p').len().collect())"
LABELS = "--true y --pred p"
EVERYTHING = LABELS + " --score score --by country --time at --every 1d"
RUNS = 5


def write_log(path, millions, columns):
    import numpy as np
    import polars as pl

    rng, n = np.random.default_rng(0), 1_000_000
    with open(path, "wb") as file:
        for part in range(millions):
            y, ids = rng.integers(0, 2, n), np.arange(part * n, (part + 1) * n)
            score = 1 / (1 + np.exp(-rng.normal(2 * y - 1)))
            log = {"y": y, "p": (score >= 0.5).astype(int), "id": ids, "score": score}
            log["country"] = pl.Series(["FR", "DE", "US", "NA"]).gather(rng.integers(0, 4, n))
            log["at"] = (1_700_000_000_000 + 100 * ids).astype("datetime64[ms]")
            pl.DataFrame(log)[:, :columns].write_csv(file, include_header=part == 0)


def made(folder, millions, columns):
    """In another process, since a child's peak memory starts from its parent's."""
    path = str(Path(folder, "log.csv"))
    subprocess.run([sys.executable, __file__, path, str(millions), str(columns)], check=True)
    return path


def measure(*words):
    """Seconds on the clock, seconds of processor time, and peak megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, words
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes


def compile_package():
    """As an installed package is, whatever PYTHONDONTWRITEBYTECODE says."""
    compileall.compile_dir(Path(importlib.util.find_spec("stream_metrics").origin).parent, quiet=1)


def report(path, options):
    return measure("-m", "stream_metrics", "report", path, *options.split())


def main():
    compile_package()
    with tempfile.TemporaryDirectory() as folder:
        print(
            "| 5 million rows | `report` | Polars | Ratio | Ratio of processor time |\n|---|---|---|---|---|"
        )
        for columns in (2, 6):
            path = made(folder, 5, columns)
            runs = [(report(path, LABELS), measure("-c", POLARS, path)) for _ in range(RUNS)]
            ours, theirs = map(min, zip(*runs, strict=True))
            ratios = f"{ours[0] / theirs[0]:.1f} | {ours[1] / theirs[1]:.1f}"
            print(f"| {columns} columns | {ours[0]:.2f} s | {theirs[0]:.2f} s | {ratios} |")
        print("\n| Rows | Options | Time | Peak memory |\n|---|---|---|---|")
        for millions in (2, 20):
            path = made(folder, millions, 6)
            for name, options in (("labels", LABELS), ("labels, scores, slices and days", EVERYTHING)):
                seconds, _, peak = report(path, options)
                print(f"| {millions} million | {name} | {seconds:.1f} s | {peak:.0f} MB |")


if __name__ == "__main__":
    if sys.argv[1:]:
        write_log(sys.argv[1], *map(int, sys.argv[2:]))
    else:
        main()
