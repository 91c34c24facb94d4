"""The options that commands share, each described once. Those without a panel come first in --help."""

import copy
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from .._errors import listed, quoted
from .._monitoring.location import shown
from .terminal import note

TIME, JOIN, KINDS = "Steps of time", "Labels in another log", "Other kinds of model"
ROWS, DECIDE, READING = "Which rows count", "Deciding", "Reading"
EARLY = "Before the labels come"


class Command(TyperCommand):
    """Does not let an option's last value hide the others in silence."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        gathering = copy.copy(self)
        gathering.params = list(map(copy.copy, self.params))
        single = [p for p in gathering.params if p.param_type_name == "option" and not p.multiple]
        for option in single:
            option.multiple = True
        given = gathering.make_parser(ctx).parse_args(list(args))[0]
        for option in single:
            values = list(dict.fromkeys(given.get(option.name) or ()))
            if len(values) > 1 and option.metavar == "COLUMN":
                raise ValueError(
                    f"{option.opts[0]} takes one column, but is given {listed(values)}; give one."
                )
            if len(values) > 1:
                last = quoted(shown(str(given[option.name][-1])))
                note(f"{option.opts[0]} is given more than once; the last, {last}, is used.")
        return super().parse_args(ctx, args)


def option(help: str, metavar: str | None = None, panel: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


def flag(name: str, help: str, panel: str | None = None) -> Any:
    return typer.Option(name, help=help, rich_help_panel=panel)


Truth = Annotated[
    list[str] | None, option("The true label. Any column may be given by place, as @3.", "COLUMN")
]
Pred = Annotated[list[str] | None, option("The predicted label. Give two to compare models.", "COLUMN")]
Score = Annotated[
    list[str] | None, option("The positive class's score; or repeat it, with one for each class.", "COLUMN")
]
PosLabel = Annotated[str | None, option("The positive class. Among 0 and 1, it is 1.", "LABEL")]
By = Annotated[list[str] | None, option("Slice by this column. May be repeated.", "COLUMN")]
Format = Annotated[Literal["text", "json", "csv", "html"], typer.Option(help="How to write the results.")]
Save = Annotated[str | None, option("Save the counts here, for show, merge and compare.", "STATE")]

Time = Annotated[str | None, option("The time of the row; needs --every.", "COLUMN", TIME)]
Every = Annotated[str | None, option("The length of a step, such as 15m, 1d, 1w or 1mo.", "DURATION", TIME)]
Zone = Annotated[str | None, option("Follow the calendar here, such as Europe/Paris.", "ZONE", TIME)]

TruthFrom = Annotated[list[str] | None, option("Read --true from this log. May be repeated.", "LOG", JOIN)]
Id = Annotated[str | None, option("Pair the rows by this column, which both logs have.", "COLUMN", JOIN)]
InOrder = Annotated[bool, flag("--in-order", "Pair the rows by position.", JOIN)]

Threshold = Annotated[float | None, option("Predict positive from this --score up.", "T", KINDS)]
Multilabel = Annotated[
    bool, flag("--multilabel", "Cells list several labels; or repeat --true and --pred for each.", KINDS)
]
LabelSeparator = Annotated[str | None, option("What lies between them, if not a comma.", "TEXT", KINDS)]

Unanswered = Annotated[
    Literal["skip", "wrong"] | None,
    option("Skip a row without a prediction, as by default, or count it as wrong.", "skip|wrong", ROWS),
]
Classes = Annotated[
    list[str] | None, option("Repeat for each class. Other predictions are wrong.", "LABEL", ROWS, "--class")
]
IgnoreLabel = Annotated[
    list[str] | None, option("Skip rows with this truth. May be repeated.", "LABEL", ROWS)
]
Weight = Annotated[str | None, option("The weight of the row.", "COLUMN", ROWS)]

Require = Annotated[
    list[str] | None, option("Exit with 3 unless this holds: 'recall>=0.9'. May be repeated.", "RULE", DECIDE)
]
Reference = Annotated[str | None, option("Earlier counts to measure drift from.", "STATE", EARLY)]
Assume = Annotated[
    Literal["covariate_shift", "label_shift"] | None,
    option("Estimate the metrics, assuming covariate_shift or label_shift.", "SHIFT", EARLY),
]
PassSkipped = Annotated[
    Literal["skip"] | None, option("Let --require pass although rows were skipped.", "skip", DECIDE)
]
CostFp = Annotated[float | None, option("What a false positive costs; goes with --cost-fn.", "COST", DECIDE)]
CostFn = Annotated[float | None, option("What a false negative costs; goes with --cost-fp.", "COST", DECIDE)]

NoHeader = Annotated[bool, flag("--no-header", "The first line is a row; give columns as @1, @2.", READING)]
TextLabels = Annotated[
    bool, flag("--text-labels", "Take labels as text, even if they look like numbers.", READING)
]
IgnoreCase = Annotated[bool, flag("--ignore-case", "Take Yes and yes as one label.", READING)]
Missing = Annotated[
    list[str] | None,
    option("Means missing, in place of NA, null and the like. May be repeated.", "TEXT", READING),
]
TimeFormat = Annotated[
    str | None,
    option("A pattern of DuckDB's strptime, as '%d/%m/%Y'; or s, ms, us or ns.", "FORMAT", READING),
]
DecimalMark = Annotated[
    str | None, option("The decimal mark, where 1,234 leaves it in doubt.", ".|,", READING)
]
Delimiter = Annotated[
    str | None, option("What separates cells, if not found from the header.", "CHAR", READING)
]
Encoding = Annotated[
    str | None, option("The text's encoding, if not UTF-8: cp1252, utf-16...", "NAME", READING)
]
MaxSlices = Annotated[
    int, typer.Option(min=1, metavar="N", help="Refuse more slices than this.", rich_help_panel=READING)
]

Name = Annotated[str | None, option("The monitor's name, if it was given one.", "NAME", None, "--name")]
States = Annotated[
    list[str],
    typer.Argument(
        metavar="STATE...", help="Saved states, checkpoints of watch, or a monitor's file or URL."
    ),
]
