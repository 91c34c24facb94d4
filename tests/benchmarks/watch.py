"""What an update of `watch --checkpoint` costs, with scores in 20 slices by 24 steps, for docs/watch.md.

Run: python tests/benchmarks/watch.py
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time

import numpy as np
import polars as pl

OPTIONS = (
    "--true y --pred p --score s --by c --time t --window 24h --every 1h --interval 0 --checkpoint saved"
)
START, HOUR, ROWS, NEW_ROWS = 1_699_999_200, 3600, 480_000, 100
rng = np.random.default_rng(0)


def append(rows, hours):
    y = rng.integers(0, 2, rows)
    score = 1 / (1 + np.exp(-rng.normal(2 * y - 1)))
    log = {"y": y, "p": (score >= 0.5).astype(int), "s": score, "c": rng.integers(0, 20, rows)}
    with open("log.csv", "ab") as file:
        log["t"] = START + HOUR * rng.choice(hours, rows)
        file.write(pl.DataFrame(log).write_csv(include_header=not file.tell()).encode())


def run(updates):
    """The processor seconds of a run that resumes, and the bytes and the wait of each update."""
    shutil.copy("first.csv", "log.csv")
    shutil.copy("first", "saved")
    words = [sys.executable, "-m", "stream_metrics", "watch", "log.csv", *OPTIONS.split()]
    process, written, waits = subprocess.Popen(words, stdout=subprocess.PIPE), [], []
    process.stdout.readline()
    for _ in range(updates):
        before, started = os.stat("saved"), time.perf_counter()
        append(NEW_ROWS, [23])
        process.stdout.readline()
        waits.append(time.perf_counter() - started)
        after = os.stat("saved")
        written.append(after.st_size - before.st_size * os.path.samestat(before, after))
    process.kill()
    usage = os.wait4(process.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime, written, waits


def measure(updates):
    shutil.copy("first.csv", "log.csv")
    words = [sys.executable, "-m", "stream_metrics", "watch", "log.csv", *OPTIONS.split()]
    subprocess.run([*words, "--once", "--interval", "999"], check=True, capture_output=True)
    os.replace("saved", "first")
    start = run(0)[0]
    seconds, written, waits = run(updates)
    cells = f"{np.mean(written) / 1e3:,.0f} kB | {(seconds - start) / updates * 1e3:,.0f} ms"
    print(f"| {updates} | {cells} | {max(waits):.1f} s | {start:.1f} s |", flush=True)
    os.remove("saved")


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        append(ROWS, range(24))
        shutil.copy("log.csv", "first.csv")
        print("| Updates | Mean written | Mean processor time | Longest wait | To resume |")
        print("|--:|--:|--:|--:|--:|")
        measure(501)  # Enough for the file to be written anew once.


if __name__ == "__main__":
    main()
