"""The tables in docs/speed.md: python tests/benchmarks/speed.py [WORD...]

Needs the `test` extra, torchmetrics and MLstatkit. Words select the cases that contain them. Each case takes
turns with its rivals, so that every ratio comes from one run.
"""

import sys
import time

from speed_cases import TABLES

ROUNDS = 7
HEAD = "| Case | ns a row | Baseline | Times as fast | Against others |\n|---|--:|---|--:|---|"


def best_times(calls):
    best = dict.fromkeys(calls, float("inf"))
    for round_ in range(ROUNDS):
        for name, call in calls.items():
            if not round_ or best[name] < (2 if round_ == 1 else 0.5):
                start = time.perf_counter()
                call()
                best[name] = min(best[name], time.perf_counter() - start)
    return best


def figure(number):
    return f"{float(f'{number:.2g}'):,.10g}"


def line(case, nanoseconds, ratios):
    (baseline, ratio), *others = ratios.items()
    rest = ", ".join(f"{name} {figure(other)}" for name, other in others)
    return f"| {' | '.join([case, figure(nanoseconds), baseline, figure(ratio), rest])} |"


def main(words):
    for title, cases in TABLES.items():
        print(f"\n## {title}\n\n{HEAD}")
        for case, build in cases.items():
            if not words or any(word in case for word in words):
                rows, ours, rivals = build()
                times = best_times({"ours": ours} | rivals)
                own = times.pop("ours")
                print(line(case, own / rows * 1e9, {name: seconds / own for name, seconds in times.items()}))


if __name__ == "__main__":
    main(sys.argv[1:])
