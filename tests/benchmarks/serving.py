"""What `serve` costs: python tests/benchmarks/serving.py [SLICES]

The monitor has 30 daily steps of labels and scores, with 300 rows in each slice. Another process adds 1,000
rows before each request. It prints the median processor time of three, and the peak memory. Linux only.
"""

import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import urlopen

import numpy as np

import stream_metrics as sm


def write(path, slices, first, rows, days):
    random, ids = np.random.default_rng(first), np.arange(first, first + rows)
    true = random.random(rows) < 0.3
    score = 1 / (1 + np.exp(1 - 3 * true - random.normal(size=rows)))
    at, shop = time.time() - 86_400 * days * random.random(rows), random.integers(0, slices, rows)
    with sm.Monitor(
        path, sm.TimeWindow(sm.Sliced(sm.Evaluation(), "shop"), span="30d", step="1d")
    ) as monitor:
        monitor.record_predictions(ids, score >= 0.5, score=score, at=at, by=shop)
        monitor.record_labels(ids, true)


def main(slices, path):
    write(path, slices, 0, 300 * slices, 29)
    command = [sys.executable, "-m", "stream_metrics", "serve", path, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        process = Path(f"/proc/{server.pid}")

        def seconds():
            return sum(map(int, (process / "stat").read_text().split()[13:15])) / 100

        try:
            address = re.search(r"http://\S+/", server.stderr.readline())[0]
            spent = {"": [], "?where=shop=7": [], "metrics": []}
            for turn, route in enumerate([*spent] * 3):
                write(path, slices, 300 * slices + 1000 * turn, 1000, 0)
                time.sleep(2.1)
                start = seconds()
                with urlopen(address + route, timeout=300) as reply:
                    reply.read()
                spent[route].append(seconds() - start)
            peak = int(re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1]) / 1024
        finally:
            server.kill()
    times = ", ".join(f"/{route} {statistics.median(each):.2f} s" for route, each in spent.items())
    print(f"{slices:,} slices: {times}; peak {peak:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(int(sys.argv[1]) if sys.argv[1:] else 500, f"{folder}/monitor.db")
