import io
from types import SimpleNamespace

import numpy as np
import pytest

import stream_metrics as sm
from stream_metrics._reporting.output import write


@pytest.fixture(scope="session")
def render():
    def run(state, format, **options):
        file = io.StringIO()
        write(state, format, file, **options)
        return file.getvalue()

    return run


@pytest.fixture(scope="session")
def log():
    """Three days at three sites, of which C is the worst, and their state."""
    random = np.random.default_rng(0)
    true, site, day = random.integers(0, 2, 900), random.choice(list("ABC"), 900), random.integers(0, 3, 900)
    score = np.round(1 / (1 + np.exp(-random.normal((2 * true - 1) * np.where(site == "C", 0.2, 1.5)))), 3)
    pred = (score >= 0.5).astype(int)
    state = sm.TimeWindow(sm.Sliced(sm.Evaluation(), "site"), span=None, step="1d")
    state.update_many(true, pred, score=score, at=np.datetime64("2025-03-01") + day.astype("m8[D]"), by=site)
    return SimpleNamespace(true=true, pred=pred, score=score, site=site, day=day, state=state)


@pytest.fixture(scope="session")
def many_classes():
    """1,000 classes of ten rows, all right but that 500 is taken for 7 nine times and for 8 once."""
    true = np.repeat(np.arange(1000), 10)
    pred = true.copy()
    pred[5000:5010] = [7] * 9 + [8]
    matrix = sm.ConfusionMatrix()
    matrix.update_many(true, pred)
    return matrix
