"""The options that commands share, each described once. Those without a panel come first in --help."""

import copy
from collections.abc import Callable
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, Literal, get_args

import typer
from typer.core import TyperCommand

from .._errors import listed, quoted
from .._monitoring.location import shown
from .terminal import note

TIME, JOIN, KINDS = "Steps of time", "Labels in another log", "Other kinds of model"
ROWS, DECIDE, READING = "Which rows count", "Deciding", "Reading"
EARLY, COUNTED = "Before the labels come", "Rows that come counted"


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


Text = str | None
Texts = list[str] | None

PosLabel = Annotated[Text, option("The positive class. Among 0 and 1, it is 1.", "LABEL")]
Format = Annotated[Literal["text", "json", "csv", "html"], typer.Option(help="How to write the results.")]
Name = Annotated[Text, option("The monitor's name, if it was given one.", "NAME", None, "--name")]
Require = Annotated[
    Texts, option("Exit with 3 unless this holds: 'recall>=0.9'. May be repeated.", "RULE", DECIDE)
]
CostFp = Annotated[float | None, option("What a false positive costs; goes with --cost-fn.", "COST", DECIDE)]
CostFn = Annotated[float | None, option("What a false negative costs; goes with --cost-fp.", "COST", DECIDE)]
Reference = Annotated[Text, option("Earlier counts to measure drift from.", "STATE", EARLY)]
Assume = Annotated[
    Literal["covariate_shift", "label_shift"] | None,
    option("Estimate the metrics, assuming covariate_shift or label_shift.", "SHIFT", EARLY),
]


# The options of both `report` and `watch`: those that --help lists before a command's own, and those after.
_WHAT_TO_COUNT = {
    "true": (Texts, option("The true label. Any column may be given by place, as @3.", "COLUMN")),
    "pred": (Texts, option("The predicted label. Give two to compare models.", "COLUMN")),
    "score": (Texts, option("The positive class's score; or one for each class, or model.", "COLUMN")),
    "pos_label": get_args(PosLabel),
    "by": (Texts, option("Slice by this column. May be repeated.", "COLUMN")),
    "time": (Text, option("The time of the row; needs --every.", "COLUMN", TIME)),
    "every": (Text, option("The length of a step, such as 15m, 1d, 1w or 1mo.", "DURATION", TIME)),
    "tz": (Text, option("Follow the calendar here, such as Europe/Paris.", "ZONE", TIME)),
    "threshold": (float | None, option("Predict positive from this --score up.", "T", KINDS)),
    "multilabel": (bool, flag("--multilabel", "Cells list several labels, or each has its columns.", KINDS)),
    "label_separator": (Text, option("What lies between them, if not a comma.", "TEXT", KINDS)),
    "unanswered": (
        Literal["skip", "wrong"] | None,
        option(
            "A row without a prediction is wrong unless skipped; wrong also covers a join's.",
            "skip|wrong",
            ROWS,
        ),
    ),
    "classes": (Texts, option("Repeat for each class. Other answers are wrong.", "LABEL", ROWS, "--class")),
    "ignore_label": (Texts, option("Skip rows with this truth. May be repeated.", "LABEL", ROWS)),
    "weight": (Text, option("The weight of the row.", "COLUMN", ROWS)),
    "cluster": (Text, option("What rows share, such as a patient; widens intervals.", "COLUMN", ROWS)),
    "count": (Text, option("How many like rows the line stands for.", "COLUMN", COUNTED)),
}
_HOW_TO_READ = {
    "no_header": (bool, flag("--no-header", "The first line is a row; give columns as @1, @2.", READING)),
    "text_labels": (bool, flag("--text-labels", "Take labels as text, even numbers.", READING)),
    "ignore_case": (bool, flag("--ignore-case", "Take Yes and yes as one label.", READING)),
    "missing": (Texts, option("Means missing, in place of NA, null... May be repeated.", "TEXT", READING)),
    "time_format": (Text, option("A pattern, as '%d/%m/%Y'; or s, ms, us, ns or excel.", "FORMAT", READING)),
    "decimal": (Text, option("The decimal mark, where 1,234 leaves it in doubt.", ".|,", READING)),
    "delimiter": (Text, option("What separates cells, if not found from the header.", "CHAR", READING)),
    "encoding": (Text, option("The text's encoding, if not UTF-8: cp1252, utf-16...", "NAME", READING)),
    "max_slices": (int | None, option("Refuse more slices than this; by default 10,000.", "N", READING)),
}


def reads_logs(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options above. It takes them as `**shared`, where one that is not given is None."""
    log, *own, _ = signature(command).parameters.values()
    before, after = (
        [Parameter(name, log.kind, default=None, annotation=Annotated[how]) for name, how in table.items()]
        for table in (_WHAT_TO_COUNT, _HOW_TO_READ)
    )
    command.__signature__ = Signature([log, *before, *own, *after])  # type: ignore[attr-defined]
    return command
