"""The programs in docs/many-machines.md, run as they are printed, and imports without the extras."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import stream_metrics as sm

PAGE = Path(__file__).parents[2] / "docs" / "many-machines.md"

# Ranks meet through a file, since PyTorch's TCP store listens on every interface.
RANK = """
import sys
from pathlib import Path

rank = int(sys.argv[1])
dist.init_process_group("gloo", init_method=Path("meeting").resolve().as_uri(), rank=rank, world_size=2)
rows = torch.arange(1001)
dataset = torch.utils.data.TensorDataset(torch.eye(3)[rows % 3], rows % 2)
sm.save(evaluate(torch.nn.Identity(), dataset), f"{rank}.json")
print(len(torch.utils.data.DistributedSampler(dataset)))
dist.destroy_process_group()
"""


def recipe(word):
    (code,) = (
        code for code in re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S) if word in code
    )
    return code


def run(code, folder):
    (folder / "program.py").write_text(code, "utf-8")
    return subprocess.run(
        [sys.executable, "program.py"], cwd=folder, capture_output=True, text=True, timeout=300
    )


@pytest.fixture
def log(tmp_path):
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.integers(2, size=(300, 2)), columns=["truth", "guess"])
    log = log.assign(weight=rng.random(300), country=rng.choice(["FR", "DE"], 300))
    (tmp_path / "logs").mkdir()
    for start in (0, 100, 200):
        log[start : start + 100].to_parquet(tmp_path / "logs" / f"{start}.parquet")
    return log


def test_dask_without_a_cluster(require, log, tmp_path):
    require(module="dask")
    done = run(recipe("dd.read_parquet"), tmp_path)
    expected = [f1_score(r.truth, r.guess, sample_weight=r.weight) for r in (log[log.country == "FR"], log)]
    assert list(map(float, done.stdout.split())) == pytest.approx(expected), done.stderr


def test_process_pool(log, tmp_path):
    done = run(recipe("ProcessPoolExecutor"), tmp_path)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) == pytest.approx(f1_score(log.truth, log.guess))


def test_pytorch_ranks(require, tmp_path):
    require(module="torch")
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, "-c", recipe("all_gather_object") + RANK]
    ranks = [
        subprocess.Popen([*command, rank], cwd=tmp_path, env=env, stdout=subprocess.PIPE) for rank in "01"
    ]
    try:
        padded_shares = [int(rank.communicate(timeout=300)[0]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    expected = sm.ConfusionMatrix()
    expected.update_many(np.arange(1001) % 2, np.arange(1001) % 3)
    assert sm.load(tmp_path / "0.json") == sm.load(tmp_path / "1.json") == expected
    assert sum(padded_shares) == 1002


@pytest.mark.parametrize(("extra", "package"), [("dask", "dask"), ("spark", "pyspark")])
def test_an_import_without_its_extra_names_the_command(extra, package, tmp_path):
    done = run(f"import sys; sys.modules[{package!r}] = None; import stream_metrics.{extra}", tmp_path)
    assert f'pip install ".[{extra}]"' in done.stderr.splitlines()[-1]
