"""Imports go one way, and an accumulator written from docs/architecture.md works everywhere."""

import ast
import re
import subprocess
import sys
from collections import defaultdict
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
    {"_analysis", "_alarms"},
    {"_monitoring", "_engines"},
    {"_reporting"},
    {"__init__", "river", "_spark_groups", *ADAPTERS},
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


# These folders make up the accumulators, so they share their protected members.
INSIDE = {"_state", "_counters", "_groups"}
NAMED_TUPLES = {"_asdict", "_fields", "_make", "_replace"}
SHARED_BY_CHANCE = {"river": {"_arguments"}, "_alarms": {"_lock"}}


def folder_of(source):
    name = source.relative_to(PACKAGE).parts[0]
    return "accumulators" if name in INSIDE else name


def is_private(name):
    return isinstance(name, str) and name.startswith("_") and not name.endswith("__")


def private_uses(tree):
    """The private attributes of other objects, and the private names imported, with their lines."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "cls", "super()"):
            yield node.attr, node.lineno
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr", "setattr"):
            yield getattr(node.args[1], "value", None), node.lineno
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield from ((alias.name, node.lineno) for alias in node.names)


def own_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield node.id if isinstance(node, ast.Name) else node.attr


def test_no_folder_uses_anothers_private_names():
    trees = {source: ast.parse(source.read_text(encoding="utf-8")) for source in PACKAGE.rglob("*.py")}
    owned = defaultdict(NAMED_TUPLES.copy)
    for source, tree in trees.items():
        owned[folder_of(source)].update(own_names(tree))
    # A folder may have a private name in common with the accumulators, but none that all of them have.
    protected = {
        *vars(stream_metrics.Sliced(stream_metrics.Evaluation(), "k")),
        *dir(stream_metrics.Accumulator),
    }
    for folder in owned.keys() - {"accumulators", "_kernels"}:
        owned[folder] -= protected - SHARED_BY_CHANCE.get(folder, set())
    found = [
        f"{source.relative_to(PACKAGE)}:{line} {name}"
        for source, tree in trees.items()
        for name, line in private_uses(tree)
        if is_private(name) and name not in owned[folder_of(source)] and name != "_getframe"
    ]
    assert not found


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
