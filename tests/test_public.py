"""What was released stays, and docs/reference.md lists what is public. Run this file to rewrite that page."""

import inspect
import math
import re
from dataclasses import is_dataclass
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import pytest
import typer

import stream_metrics as sm
from stream_metrics._cli.main import app

TESTS = Path(__file__).parent
REFERENCE = TESTS.parent / "docs" / "reference.md"
# Never rewritten: it is what programs were written against.
RELEASED = (TESTS / "fixtures" / "released_names.txt").read_text().splitlines()
# Each has its upgrade step in docs/changelog.md.
CHANGED_DEFAULTS = {"stream_metrics.Monitor": ["max_wait"]}
NEEDS = {
    "river": "river",
    "dask": "distributed",
    "plot": "matplotlib",
    "prometheus": "prometheus_client",
    "spark": "pyspark",
}
MODULES = ["stream_metrics", *(f"stream_metrics.{name}" for name in NEEDS)]
INTRODUCTION = """# Reference

This page lists every public class and function, and a test checks it against the code. `help()` on any of
them describes its arguments. The River metrics are listed in [Coming from River](river.md), and the options
of the command in `stream-metrics --help`. Whatever is not listed is private, and may change.
"""


@pytest.fixture(params=MODULES)
def module(request, require):
    require(module=NEEDS.get(request.param.partition(".")[2], "river"))
    return request.param


def parameters(function):
    return [
        p.replace(annotation=p.empty)
        for p in inspect.signature(function).parameters.values()
        if p.name != "self"
    ]


def signature(value):
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return ""
    return re.sub(r"<object object at \w+>", "...", str(inspect.Signature(parameters(value))))


def members(owner):
    bases = [base for base in owner.__mro__ if base.__module__.startswith("stream_metrics")]
    return sorted({name for base in bases for name in vars(base) if name[0] != "_"})


def flags():
    commands = sorted(typer.main.get_command(app).commands.items())
    return [
        f"stream-metrics {name} {flag}"
        for name, command in commands
        for p in command.params
        for flag in p.opts
    ]


def takes_every_call_of(old, new):
    """Whether `new` has the old parameters, in their order and with their defaults, and needs no others."""
    now = {p.name: p for p in new}
    in_order = [p.name for p in old if p.kind <= p.POSITIONAL_OR_KEYWORD]
    kept = all(
        p.name in now
        and now[p.name].kind in (p.kind, p.POSITIONAL_OR_KEYWORD)
        and p.default in (p.empty, ..., now[p.name].default)
        for p in old
    )
    added = [
        p
        for p in new
        if p.name not in {p.name for p in old} and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    ]
    return kept and list(now)[: len(in_order)] == in_order and all(p.default is not p.empty for p in added)


def test_released_names_and_arguments_stay(module):
    lines = [line for line in RELEASED if line.startswith(f"{module}.")]
    lines = [line for line in lines if module != MODULES[0] or line.split(".")[1] not in NEEDS]
    assert lines
    for line in lines:
        name, _, arguments = line.removeprefix(f"{module}.").partition("(")
        value = attrgetter(name)(import_module(module))
        if arguments:
            old = parameters(eval(f"lambda {arguments[:-1]}: 0", {"inf": math.inf}))
            changed = CHANGED_DEFAULTS.get(f"{module}.{name}", [])
            old = [p.replace(default=...) if p.name in changed else p for p in old]
            assert takes_every_call_of(old, parameters(value)), line


def test_released_flags_stay():
    assert {line for line in RELEASED if line.startswith("stream-metrics")} <= set(flags())


def summary(value):
    first = (inspect.getdoc(value) or "").partition("\n\n")[0]
    return " ".join(first.split()).replace("``", "`").replace("|", "\\|")


def entry(name, value):
    return f"`{name}{signature(value)}`", summary(value)


def section(module):
    home = import_module(module)
    names = ["as_metric"] if module.endswith("river") else home.__all__
    values = {name: getattr(home, name) for name in names if callable(getattr(home, name))}
    is_plain = {
        name: not inspect.isclass(v) or issubclass(v, tuple | Exception) or is_dataclass(v)
        for name, v in values.items()
    }
    lines = [f"## `{module}`", ""]
    if any(is_plain.values()):
        plain = [entry(name, value) for name, value in values.items() if is_plain[name]]
        lines += ["| Name | What it does or holds |", "|---|---|", *(f"| {a} | {b} |" for a, b in plain), ""]
    # What two classes have from one base is described under the first.
    described = {}
    for name, owner in ((name, value) for name, value in values.items() if not is_plain[name]):
        own, shared = [], {}
        for member in members(owner):
            row = entry(member, getattr(owner, member))
            is_inherited = (
                issubclass(owner, sm.Accumulator)
                and owner is not sm.Accumulator
                and member in members(sm.Accumulator)
            )
            if (first := described.setdefault(row, name)) == name and not (
                is_inherited and owner is sm.ConfusionMatrix
            ):
                own.append(f"| {row[0]} | {row[1]} |")
            elif not is_inherited:
                shared.setdefault(first, []).append(f"`{member}`")
        call = "" if inspect.isabstract(owner) else f"`{name}{signature(owner)}`\n\n"
        lines += [f"### {name}", "", call + summary(owner), ""]
        lines += ["| Member | What it does |", "|---|---|", *own, ""] * bool(own)
        lines += [
            f"As in [{first}](#{first.lower()}): {', '.join(found)}.\n" for first, found in shared.items()
        ]
    return "\n".join(lines).rstrip() + "\n"


def test_the_reference_is_that_of_the_code(module):
    assert section(module) in REFERENCE.read_text("utf-8")


if __name__ == "__main__":
    REFERENCE.write_text("\n".join([INTRODUCTION, *map(section, MODULES)]), "utf-8")
