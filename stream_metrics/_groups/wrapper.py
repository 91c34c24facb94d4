"""What every wrapper shares: a template, and what its rows must bring."""

from abc import abstractmethod
from typing import Any, Generic, Self, TypeVar

from .._errors import quoted
from .._state.accumulator import Accumulator
from .._state.leaf import Leaf
from .._state.saved import _KINDS, Missing, State, from_dict

A = TypeVar("A", bound=Accumulator)

DEEPEST = 8


class Wrapper(Accumulator, Generic[A]):
    def __init__(self, template: A) -> None:
        if not isinstance(template, Accumulator):
            raise TypeError(
                f"template is {quoted(template)}; give an accumulator, such as ConfusionMatrix()."
            )
        self._depth: int = getattr(template, "_depth", 0) + 1
        if self._depth > DEEPEST:
            raise ValueError(f"Wrappers nest {DEEPEST} deep at most; give one Sliced several names in by.")
        self._template = template.empty()
        self._innermost, self._missing = self._template._leaf, template._missing
        self._grouping = template._grouping

    @abstractmethod
    def total(self) -> A: ...

    @property
    def _leaf(self) -> Leaf:
        return self._innermost

    def _around(self, template: Accumulator) -> Any:
        """An empty wrapper like this one around another template."""
        return _KINDS[self._kind](**self._settings() | {"template": template})

    def _with_leaf(self, leaf: Accumulator) -> Any:
        return self._around(self._template._with_leaf(leaf))

    def _settings(self) -> State:
        return {"template": self._template}

    @classmethod
    def _from_settings(cls, settings: State, missing: Missing) -> Self:
        return cls(**settings | {"template": from_dict(settings["template"], missing)})
