"""The options of `report`."""

from typing import Annotated, Any

import typer

from .._errors import listed
from .._logs.settings import Settings, kind
from .._state.seam import seam
from . import options as o
from .outcome import Outcome


@o.reads_logs
def report(
    logs: Annotated[
        list[str],
        typer.Argument(metavar="LOG...", help="CSV, JSON, Parquet, Excel or a folder; - is standard input."),
    ],
    format: o.Format = "text",
    save: Annotated[o.Text, o.option("Save the counts here, for show, merge and compare.", "STATE")] = None,
    truth_from: Annotated[
        o.Texts, o.option("Read --true from this log. May be repeated.", "LOG", o.JOIN)
    ] = None,
    id: Annotated[
        o.Text, o.option("Pair the rows by this column, which both logs have.", "COLUMN", o.JOIN)
    ] = None,
    in_order: Annotated[bool, o.flag("--in-order", "Pair the rows by position.", o.JOIN)] = False,
    tp: Annotated[
        o.Text, o.option("True positives, if each line is a 2 by 2 table.", "COLUMN", o.COUNTED)
    ] = None,
    fp: Annotated[o.Text, o.option("Its false positives.", "COLUMN", o.COUNTED)] = None,
    fn: Annotated[o.Text, o.option("Its false negatives.", "COLUMN", o.COUNTED)] = None,
    tn: Annotated[o.Text, o.option("Its true negatives.", "COLUMN", o.COUNTED)] = None,
    require: o.Require = None,
    cost_fp: o.CostFp = None,
    cost_fn: o.CostFn = None,
    reference: o.Reference = None,
    assume: o.Assume = None,
    **shared: Any,
) -> None:
    """Count the predictions in logs, and print their metrics."""
    settings = Settings.from_options(
        **shared, truth_from=truth_from, id=id, in_order=in_order, tp=tp, fp=fp, fn=fn, tn=tn
    )
    outcome = Outcome(format, require, cost_fp, cost_fn, reference, assume, settings.unanswered)
    if settings.every is not None and settings.time is None:
        raise ValueError("--every needs the column that holds the times, as --time.")
    if assume and settings.true:
        raise ValueError("--assume estimates the metrics of rows without labels; leave out --true.")
    from .report import files_of, record_of_logs

    paths, label_paths = files_of(logs, settings)
    outcome.save_to(save, [*paths, *label_paths])
    record = record_of_logs(paths, label_paths, settings, is_saved=save is not None)
    is_empty = not (seam(record.state).rows or any(record.left_out) or any(record.coverage.values()))
    if is_empty and not require and save is None:  # An empty shard is still a shard.
        raise ValueError(f"There are no rows in {listed(logs, 3)}.")
    sources = [*logs, *settings.truth_from]
    outcome.conclude(record, settings.pos_label if settings.multilabel else None, sources, _columns(settings))


def _columns(settings: Settings) -> dict[str, list[str]]:
    """The columns that were read, by their role in a reader's words."""
    words = {"pred": "prediction", "moment": "time"}
    columns: dict[str, list[str]] = {}
    for role, name in settings.columns.items():
        if kind(role) != "by":
            columns.setdefault(words.get(kind(role), kind(role)), []).append(name)
    return columns
