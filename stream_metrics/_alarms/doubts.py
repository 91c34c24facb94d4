"""Why a monitor's alarms cannot see: a sentence for each reason, which says too what would settle it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from .._errors import listed, quoted
from .._formulas.labelling import AGREEMENT
from .._inputs.labels import NO_ANSWER, Label
from .._inputs.times import duration_text, to_datetime
from .alarm_view import AlarmView
from .blocks import EARLIEST
from .decoded import DecodedCells
from .evidence import HIT, MISS, Ints, Key, Trials
from .judgement import Judgement
from .silence import ROWS_EXPECTED, WEEK, Silence

_MOST_NAMED = 5
_CHECK_LABELS = "check where the labels come from, and raise mature_after if they are only late"
_WEIGH_LABELS = (
    "give each label its weight w= if they are a sample, or raise mature_after if the rest are late"
)


def doubts(
    decoded: DecodedCells,
    judgements: Mapping[str, Judgement],
    silences: Sequence[Silence],
    first_young: int,
    mature_after: int,
) -> Iterator[str]:
    cells, wait = decoded.cells, duration_text(mature_after)
    mature = np.flatnonzero(cells.start < first_young)
    if has_nothing := cells.served[mature].all():
        yield (
            "No prediction that has matured has a label, so nothing is known; record their labels."
            if len(mature)
            else f"No prediction has matured yet, so nothing is judged; the first will when it is {wait} old."
        )
    yield from _of_silences(silences)
    # A long past of fair labels must not hide that the latest are unfair.
    starts, lately = cells.start[mature], min(decoded.template.window_length or WEEK, WEEK)
    recent = mature[starts + lately > starts.max(initial=EARLIEST)]
    for name, judgement in judgements.items():
        if blindness := why_blind(judgement):
            yield f"The alarm {quoted(name)} is blind, since {blindness}."
        elif not has_nothing and (doubt := _of_alarm(judgement, mature, recent)):
            yield f"The alarm {quoted(name)} {doubt}."


def why_blind(judgement: Judgement) -> str | None:
    view, heavy = judgement.view, judgement.too_heavy
    if view.objection or not heavy.any():
        return view.objection
    return (
        f"a label has the weight {view.cells.weight[heavy].max():g}, over its max_weight of "
        f"{view.rule.max_weight:g}; correct that label, or else this lasts until its id is dropped"
    )


def _of_alarm(judgement: Judgement, mature: Ints, recent: Ints) -> str | None:
    view, metric = judgement.view, judgement.view.rule.metric
    if judgement.disputed:
        where = _where([view.rule.named(key) for key in judgement.disputed])
        return (
            f"finds {metric} past its limit{where} since {_time(min(judgement.disputed.values()))} among the "
            f"labelled rows, but those are an unfair sample and may mislead; {_WEIGH_LABELS}"
        )
    if (label := view.unmet_positive) is not None:
        return f"has met no row with its pos_label {quoted(label)}; check it for a typo, or wait for one"
    if not judgement.evidence.trials:
        since = "yet" if judgement.kept.start == EARLIEST else "since it was added or reset"
        return f"has judged no row {since}; it will once a labelled row that counts towards {metric} matures"
    # Once the rows before a silence have been let go, nothing else would tell of it.
    held = view.trials(mature)
    if held.rows.sum() < ROWS_EXPECTED and not (held.block + WEEK > view.cells.start[mature[-1]]).any():
        return f"has had no row that counts towards {metric} for a week; {_CHECK_LABELS}"
    if strays := view.strays(mature):
        return (
            f"passes over the labels {listed(strays, _MOST_NAMED)}, which may hide its misses; correct them"
        )
    if unknown_in := _unknown_in(view, mature) or _unknown_in(view, recent):
        where = _where([view.rule.named(key) for key in unknown_in if key])
        return (
            f"cannot tell what {metric} is{where}, since some predictions get a label more often than "
            f"others; {_WEIGH_LABELS}"
        )
    return None


def _unknown_in(view: AlarmView, chosen: Ints) -> list[Key]:
    """The slices in which the metric has two readings that differ. The key () is everywhere."""
    if view.has_two_readings(chosen) and _readings_differ(view, chosen):
        return [()]
    return [key for key, own in view.slices_with_two_readings(chosen) if _readings_differ(view, own)]


def _readings_differ(view: AlarmView, chosen: Ints) -> bool:
    readings = [view.trials(chosen), view.reweighted(chosen, HIT), view.reweighted(chosen, MISS)]
    labelled, *others = (view.rule.binomial.to_value(_share(trials)) for trials in readings)
    return not all(abs(other - labelled) <= AGREEMENT for other in others)


def _share(trials: Trials) -> float:
    weights = trials.weight * trials.rows
    return float(weights[trials.hit].sum() / weights.sum()) if len(weights) else np.nan


def _of_silences(silences: Sequence[Silence]) -> Iterator[str]:
    """One sentence for all those of a kind."""
    kinds = defaultdict(list)
    for silence in silences:
        kinds[silence.of, silence.metric, silence.predicted is not None].append(silence)
    for (of, metric, is_of_predicted), own in kinds.items():
        last, where = max(silence.last for silence in own), _where([silence.by for silence in own])
        whose = "an alarm" if of == "predictions" else "each alarm"
        forget = f", or call reset_alarm on {whose} if that is intended" if where else ""
        if of == "predictions":
            yield (
                f"Predictions have stopped{where} since {_time(last)}, so nothing later is known; check the "
                f"service that records them{forget}."
            )
        elif of == "trials":
            yield (
                f"No row that counts towards {metric} has come{where} since {_time(last)}, so its later "
                f"value is unknown; {_CHECK_LABELS}{forget}."
            )
        elif is_of_predicted:
            names = ["no answer" if s.predicted == NO_ANSWER else quoted(s.predicted) for s in own]
            labels = listed(names, _MOST_NAMED, str)
            yield (
                f"Labels have stopped for the rows predicted {labels} after {_time(last)}, so errors there "
                f"go unseen; {_CHECK_LABELS}."
            )
        else:
            when = "lately" if last == EARLIEST else f"after {_time(last)}"
            yield (
                f"Labels have stopped{where} for the predictions made {when}, so those are not judged; "
                f"{_CHECK_LABELS}{forget}."
            )


def _where(slices: Sequence[Mapping[str, Label | None]]) -> str:
    named = [" and ".join(f"{name} {quoted(key)}" for name, key in by.items()) for by in slices if by]
    return f" in {listed(named, _MOST_NAMED, str)}" if named else ""


def _time(micros: int) -> str:
    return f"{to_datetime(micros):%Y-%m-%d %H:%M} UTC"
