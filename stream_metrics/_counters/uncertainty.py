"""One call of `interval`: what it refuses, and the ends that it gives."""

from dataclasses import dataclass

from .._errors import quoted
from .._formulas import per_class
from .._formulas.estimation import as_proportion, intervals
from .._formulas.intervals import FOR_PROPORTIONS, Interval, tail_of
from .._formulas.matrices import Matrices
from .._formulas.measure import Measure
from .._formulas.metric import Counts
from .._kernels.fixed_point import ONE


@dataclass(frozen=True)
class Request:
    name: str
    tail: float
    method: str | None

    @classmethod
    def checked(cls, name: str, level: float, method: str | None, lacks_squares: bool) -> "Request":
        if method not in (None, *FOR_PROPORTIONS, "posterior"):
            raise ValueError(f'method is {quoted(method)}; give "wilson", "exact", "posterior" or None.')
        if lacks_squares:
            raise ValueError(
                "These rows are weighted, and an interval needs to know how much their weights vary, which "
                "these counts do not say. Count the rows with their weights in a new ConfusionMatrix; if the "
                "weights are numbers of repeats, give them as count=."
            )
        return cls(name, tail_of(level), method)

    def ends(self, measure: Measure, matrices: Matrices, values: list[float]) -> list[Interval]:
        """An interval for each of the matrices, in which the measure has these values."""
        if self.method:
            share = as_proportion(measure, matrices)
            is_share = share is not None and share.applies.all()
            if self.method == "posterior" and is_share:
                raise ValueError(f'{self.name} follows from a proportion; give method="wilson" or "exact".')
            if self.method != "posterior" and not is_share:
                raise ValueError(
                    f"method={self.method!r} is for proportions of unweighted rows, and this {self.name} "
                    "is not one; leave it out."
                )
        method = self.method if self.method in FOR_PROPORTIONS else None
        (found,) = intervals([measure], matrices, [values], self.tail, method)
        return list(map(Interval, *found.tolist()))

    def of_share(self, value: float, hits: int, misses: int) -> Interval:
        """For a share of unweighted rows, given in units of weight."""
        counts = Matrices.two_by_two(Counts(tp=hits / ONE, fp=0, fn=misses / ONE, tn=0))
        return self.ends(Measure.of_positive(per_class.recall), counts, [value])[0]
