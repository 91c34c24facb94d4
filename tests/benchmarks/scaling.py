"""What ten times the rows, classes, slices or steps cost: python tests/benchmarks/scaling.py"""

import json
import timeit

import numpy as np

import stream_metrics as sm

rng = np.random.default_rng(1)
CM = sm.ConfusionMatrix()


def rows(size):
    return CM, rng.integers(10, size=(2, 1_000_000 * size)), {}


def scores(size):
    return sm.ScoreHistogram(), (rng.random(500_000 * size) < 0.1, rng.random(500_000 * size)), {}


def classes(size):
    y = np.arange(10_000 * size).repeat(10)
    return CM, (y, np.roll(y, 1)), {}


def slices(size):
    by = np.arange(1000 * size).repeat(100)
    return sm.Sliced(CM, by="shop"), rng.integers(2, size=(2, len(by))), {"by": by}


def steps(size):
    at = np.arange(1000 * size).repeat(100) * 60
    return sm.TimeWindow(CM, span=None, step="1m"), rng.integers(2, size=(2, len(at))), {"at": at}


def cost(template, columns, context):
    def count():
        accumulator = template.empty()
        accumulator.update_many(*columns, **context)
        return accumulator

    return np.array([min(timeit.repeat(count, number=1, repeat=7)), len(json.dumps(count().to_dict()))])


print("| Ten times the | Time | Saved state |\n|---|--:|--:|")
for case in (rows, scores, classes, slices, steps):
    seconds, size = cost(*case(10)) / cost(*case(1))
    print(f"| {case.__name__} | {seconds:.1f}x | {size:.1f}x |")
