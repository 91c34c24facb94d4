"""The options that commands share, each described once."""

from typing import Annotated, Any, Literal

import typer


def option(help: str, metavar: str | None = None, panel: str | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


def _column(help: str) -> Any:
    return option(help, "COLUMN", "Columns")


def _reading(help: str, metavar: str | None = None) -> Any:
    return option(help, metavar, "Reading")


Truth = Annotated[str, _column("The true label.")]
Pred = Annotated[str | None, _column("The predicted label.")]
Score = Annotated[str | None, _column("The score or probability of the positive class.")]
Weight = Annotated[str | None, _column("The weight of the row.")]
By = Annotated[list[str] | None, _column("Slice by this column. May be repeated.")]
Time = Annotated[str | None, _column("The time of the row; needs --every.")]
Every = Annotated[str | None, option("The length of a step of time, such as 15m or 1d.", "DURATION")]
PosLabel = Annotated[str | None, option("The positive class. Among 0 and 1, it is 1.", "LABEL")]
MaxSlices = Annotated[int, option("Refuse more slices than this; by default 10000.", "N")]

TextLabels = Annotated[
    bool,
    typer.Option(
        "--text-labels",
        help="Take labels as text, even if they look like numbers.",
        rich_help_panel="Reading",
    ),
]
IgnoreCase = Annotated[
    bool, typer.Option("--ignore-case", help="Take Yes and yes as one label.", rich_help_panel="Reading")
]
Missing = Annotated[
    list[str] | None, _reading("Means missing, in place of NA, null and the like. May be repeated.", "TEXT")
]
TimeFormat = Annotated[
    str | None, _reading("A pattern such as '%d/%m/%Y', or the epoch unit: s, ms, us or ns.", "FORMAT")
]
DecimalMark = Annotated[str | None, _reading("The decimal mark, where 1,234 leaves it in doubt.", ".|,")]
Delimiter = Annotated[str | None, _reading("What separates cells, if not found from the header.", "CHAR")]
Encoding = Annotated[str | None, _reading("The text's encoding, if not UTF-8: cp1252, utf-16...", "NAME")]

Format = Annotated[Literal["text", "json", "csv", "html"], typer.Option(help="How to write the results.")]
CostFp = Annotated[float | None, option("What a false positive costs; goes with --cost-fn.", "COST")]
CostFn = Annotated[float | None, option("What a false negative costs; goes with --cost-fp.", "COST")]
States = Annotated[
    list[str], typer.Argument(metavar="STATE...", help="Saved states, or checkpoints of watch.")
]
