"""Stored Evaluations whose halves are each wrapped, which only old files and pickles hold."""

from abc import ABC
from collections.abc import Iterator, Mapping
from typing import Any

from .accumulator import Accumulator
from .saved import Missing, State, from_dict


def joined(matrix: Accumulator, scores: Accumulator, missing: Missing) -> Any:
    """The same wrappers around one Evaluation or, where that would lose or change a count, both halves."""
    blanks = matrix.empty().to_dict(), scores.empty().to_dict()
    try:
        return from_dict(_template(*blanks) | _counts(*blanks, matrix._counts(), scores._counts()), missing)
    except ValueError:
        return {"matrix": matrix, "scores": scores}


class _Halves(ABC, Mapping[str, Accumulator]):
    """A dict of both halves, laid out as an accumulator is, so that one can become it."""

    def __getitem__(self, name: str) -> Accumulator:
        half: Accumulator = vars(self)[name]
        return half

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (vars(self),)


def become(pair: Accumulator, other: Any) -> None:
    """Pickle has made the object already, and others may refer to it, so it changes in place."""
    kind, contents = (_Halves, other) if isinstance(other, dict) else (type(other), vars(other))
    pair.__class__, pair.__dict__ = kind, contents  # type: ignore[assignment]


def _template(matrix: State, scores: State) -> State:
    ours, theirs = dict(matrix["settings"]), dict(scores["settings"])
    inner = ours.pop("template", None), theirs.pop("template", None)
    if not any(inner):
        halves = {"matrix": matrix, "scores": scores}
        counts = {name: _without_header(half) for name, half in halves.items()}
        return {"kind": "Evaluation", "version": matrix["version"], "settings": halves, **counts}
    if (matrix["kind"], ours) != (scores["kind"], theirs) or "keys" not in matrix:
        raise ValueError("the wrappers differ, or keep rows")
    return matrix | {"settings": ours | {"template": _template(*inner)}}


def _counts(blank_matrix: State, blank_scores: State, matrix: State, scores: State | None) -> State:
    if "template" not in blank_matrix["settings"]:
        return {"matrix": matrix, "scores": scores or _without_header(blank_scores)}
    inner = blank_matrix["settings"]["template"], blank_scores["settings"]["template"]
    scored = dict(zip(map(str, scores["keys"]), scores["parts"], strict=True)) if scores else {}
    keyed = zip(matrix["keys"], matrix["parts"], strict=True)
    parts = [_counts(*inner, part, scored.pop(str(key), None)) for key, part in keyed]
    if scored:
        raise ValueError("the scores have a slice or a step that the matrix lacks")
    return matrix | {"parts": parts}


def _without_header(state: State) -> State:
    return {name: value for name, value in state.items() if name not in ("kind", "version", "settings")}
