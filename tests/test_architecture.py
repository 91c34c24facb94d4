"""Imports go one way, and the public names stay. Run this file to rewrite the list of them."""

import ast
import inspect
import re
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path

import pytest
import typer

import stream_metrics
from stream_metrics._cli.main import app

PACKAGE = Path(stream_metrics.__file__).parent
LISTED = Path(__file__).with_name("public_names.txt")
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


def parameters(function):
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    return re.sub(r"<object object at \w+>", "...", str(inspect.Signature(bare)))


def ours(owner):
    return owner.__module__.startswith("stream_metrics")


def public_names(module):
    for name in sorted(import_module(module).__all__):
        value = getattr(import_module(module), name)
        yield f"{module}.{name}{parameters(value) if callable(value) else ''}"
        if inspect.isclass(value):
            members = {m for base in filter(ours, value.__mro__) for m in vars(base) if m[0] != "_"}
            # River's classes share their methods, so one of each family stands for them.
            if module.endswith("river") and name not in (
                "ClassificationReport",
                "ConfusionMatrix",
                "F1",
                "ROCAUC",
            ):
                continue
            for member in sorted(members):
                method = getattr(value, member)
                yield f"{module}.{name}.{member}{parameters(method) if callable(method) else ''}"


def flags():
    for name, command in sorted(typer.main.get_command(app).commands.items()):
        yield from (f"stream-metrics {name} {flag}" for p in command.params for flag in p.opts)


MODULES = ["stream_metrics", *(f"stream_metrics.{name}" for name in ["river", *ADAPTERS])]


@pytest.mark.parametrize("module", MODULES)
def test_public_names_are_as_listed(module, require):
    require(module=ADAPTERS.get(module.partition(".")[2], "river"))
    assert "\n".join(public_names(module)) in LISTED.read_text().rstrip().split("\n\n")


def test_flags_are_as_listed():
    assert list(flags()) == LISTED.read_text().split("\n\n")[-1].splitlines()


if __name__ == "__main__":
    LISTED.write_text("\n\n".join(map("\n".join, [*map(public_names, MODULES), flags()])) + "\n")
