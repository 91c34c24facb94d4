"""The tables in docs/speed.md: python tests/benchmarks/speed.py [WORD...]

Needs the `test` extra and torchmetrics. Words select the cases that contain them. Each back end runs in a
process of its own, taking turns with its rivals there, so that every ratio comes from one run.
"""

import json
import os
import subprocess
import sys
import time

from speed_cases import TABLES

import stream_metrics as sm

ROUNDS = 7
HEAD = "| Case | ns a row | Baseline | Times as fast | Twin | Against others |\n|---|--:|---|--:|--:|---|"


def best_times(calls):
    best = dict.fromkeys(calls, float("inf"))
    for round_ in range(ROUNDS):
        for name, call in calls.items():
            if round_ < 2 or best[name] < 0.5:
                start = time.perf_counter()
                call()
                best[name] = min(best[name], time.perf_counter() - start)
    return best


def measure(words):
    results = {}
    for case, build in (item for cases in TABLES.values() for item in cases.items()):
        if not words or any(word in case for word in words):
            rows, ours, rivals = build()
            if sm.backend == "numpy":
                rivals = dict(list(rivals.items())[:1])
            times = best_times({"ours": ours} | rivals)
            own = times.pop("ours")
            results[case] = own / rows * 1e9, {name: seconds / own for name, seconds in times.items()}
    return results


def figure(number):
    return f"{float(f'{number:.2g}'):,.10g}"


def main(words):
    def run(backend):
        env = os.environ | {"STREAM_METRICS_BACKEND": backend}
        return json.loads(subprocess.check_output([sys.executable, __file__, "--measure", *words], env=env))

    compiled, twin = run("compiled"), run("numpy")
    for title, cases in TABLES.items():
        print(f"\n## {title}\n\n{HEAD}")
        for case in filter(compiled.__contains__, cases):
            nanoseconds, ratios = compiled[case]
            (baseline, ratio), *others = ratios.items()
            rest = ", ".join(f"{name} {figure(other)}" for name, other in others)
            on_twin = figure(twin[case][1][baseline])
            print(f"| {' | '.join([case, figure(nanoseconds), baseline, figure(ratio), on_twin, rest])} |")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(sys.argv[2:])))
    else:
        main(sys.argv[1:])
