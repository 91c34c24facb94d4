"""Imports go one way, and an accumulator written from docs/architecture.md works everywhere."""

import ast
import re
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import stream_metrics

PACKAGE = Path(stream_metrics.__file__).parent
TESTS = Path(__file__).parent
ADAPTERS = {
    "dask": "distributed",
    "plot": "matplotlib",
    "prometheus": "prometheus_client",
    "spark": "pyspark",
}
LAYERS = [
    {"_errors", "_extras"},
    {"_formulas"},
    {"_kernels"},
    {"_inputs"},
    {"_state"},
    {"_counters"},
    {"_groups"},
    {"_analysis"},
    {"_monitoring", "_engines"},
    {"_reporting"},
    {"__init__", "river", *ADAPTERS},
    {"_logs"},
    {"_cli"},
    {"__main__"},
]


def layer(module):
    name = [*module.split("."), "__init__"][1]
    return next(depth for depth, names in enumerate(LAYERS) if name in names)


def imports(source):
    package = ".".join(source.parent.relative_to(PACKAGE.parent).parts)
    for node in ast.walk(ast.parse(source.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield resolve_name("." * node.level + (node.module or ""), package)


def test_imports_go_one_way():
    for source in PACKAGE.rglob("*.py"):
        own = layer(".".join(source.relative_to(PACKAGE.parent).with_suffix("").parts))
        for module in imports(source):
            assert not module.startswith("stream_metrics") or layer(module) <= own, (
                f"{source} imports {module}"
            )


USES = """
import pickle, dask.dataframe as dd, pandas as pd, stream_metrics as sm
from prometheus_client import CollectorRegistry
from stream_metrics import dask, prometheus, river
from sureness import Sureness

log = pd.DataFrame({"y": [1, 0, 1, 1], "p": [1, 1, 1, 0], "s": [0.95, 0.99, 0.92, 0.5]})
log = log.assign(k=list("aabb"), t=0)
template = sm.TimeWindow(sm.Sliced(Sureness(), by="k"), span=None, step="1d")
state = template.empty()
state.update_many(log.y, log.p, score=log.s, at=log.t, by=log.k)
assert sm.table(state.total(), "sure_accuracy")[0] == {"k": "a", "rows": 2, "sure_accuracy": 0.5}
assert all("0.66" in state.report(format=format) for format in ("text", "json", "csv", "html"))
with sm.Monitor("m.db", template) as monitor:
    monitor.record_predictions(log.index, log.p, score=log.s, at=log.t, by=log.k)
    monitor.record_labels(log.index, log.y)
    assert monitor.snapshot() == state
assert dask.accumulate(dd.from_pandas(log, 2), template, y_true="y", y_pred="p", score="s", at="t") == state
(registry := CollectorRegistry()).register(prometheus.Collector({"m": state}))
assert registry.get_sample_value("stream_metrics_sure_accuracy", {"model": "m", "k": "b"}) == 1
(metric := river.as_metric(Sureness(), "sure_accuracy")).update(1, {0: 0.05, 1: 0.95})
assert metric.get() == 1

from laws import BINARY, Case
import test_laws
case = Case(template, BINARY, BINARY, score=test_laws.SCORES)
for name in dir(test_laws):
    if name.startswith("test_"):
        getattr(test_laws, name)(case)
"""


def test_the_accumulator_in_the_manual_needs_nothing_else(require, tmp_path):
    require(module="dask")
    manual = (TESTS.parent / "docs" / "architecture.md").read_text("utf-8")
    (source,) = re.findall(r"```python\n(# sureness\.py\n.*?)```", manual, re.DOTALL)
    (tmp_path / "sureness.py").write_text(source)
    (tmp_path / "uses.py").write_text(f"import sys; sys.path.append({str(TESTS)!r}); import conftest\n{USES}")
    done = subprocess.run([sys.executable, "uses.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
