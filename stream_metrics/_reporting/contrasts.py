"""The tables of differences."""

import math

from .._state.about import about, in_sentence, short_title
from .change import Change, Contrast
from .quiet import warnings_as
from .safe import chance, in_full, number, shown, signed, span
from .sections import Section, cell, scale_of
from .summary import Summary

_TESTS = {"mcnemar": "McNemar's exact test of equal accuracy", "delong": "DeLong's test of equal AUC"}


def differences(contrast: Contrast, note: str = "") -> Section:
    found = [contrast[name] for name in contrast.main]
    rows = [
        [
            about(name).title,
            *(cell(side, contrast.is_uneven) for side in contrast.values(name)),
            cell(value, contrast.is_uneven) if math.isnan(value) else signed(value),
            span((low, high)),
        ]
        for name, (value, low, high) in zip(contrast.main, found, strict=True)
    ]
    first, second = map(shown, contrast.names)
    header = ["Metric", first, second, "Difference", "95% interval" if any(row[4] for row in rows) else ""]
    scale = scale_of("0", (-1, 1), found)
    return Section(f"Differences, {second} minus {first}", header, rows, note, marks=found, scale=scale)


def of_models(summary: Summary, contrast: Contrast) -> Section:
    test = summary.whole.paired_test or ""
    with warnings_as([]):
        p = summary.whole.value(test) if summary.whole.offers(test) and not summary.weighted else math.nan
    sign = "= " if p >= 0.001 else ""
    note = "" if math.isnan(p) else f"{_TESTS[test]} gives p {sign}{chance(p)}. "
    return differences(contrast, note + "The intervals hold for one look at the rows.")


def parts(change: Change, most: int) -> Section:
    names, found = change.before.slice_names, change.slices
    rows = [
        [
            ", ".join(map(in_full, list(part.values())[: len(names)])),
            *(f"{part[rows]:,}" for rows in ("rows_before", "rows_after")),
            *(number(part[side]) if part[f"rows_{side}"] else "" for side in ("before", "after")),
            *(signed(round(part[cause], 12) + 0.0) for cause in ("rate", "mix")),
        ]
        for part in found[:most]
    ]
    header = [", ".join(map(shown, names)), "Rows before", "Rows after", "Before", "After", "Rate", "Mix"]
    note = f"The {most} most harmful of {len(found):,}; JSON and CSV have all. " if len(found) > most else ""
    note += (
        "Rate is the part of the whole change that comes from the slice doing better or worse, and mix the "
        "part from its share of the rows moving. Together they add up to the change, chance included."
    )
    title = f"Where the change in {in_sentence(short_title(change.metric))} came from, most harmful first"
    return Section(title, header, rows, note, spare=(1, 2))
