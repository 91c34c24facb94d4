"""What the text of a cell means. Labels repeat, so their rules run in Python; numbers and times, in SQL."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

from .._errors import listed, quoted
from .._inputs.labels import Label
from .._inputs.times import as_duration
from .settings import Settings

MISSING = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "-nan", "NULL", "null", "\\N"})
FRACTION = "a fraction and so no label. Give scores as --score; if it is a code, pass --text-labels."
_BOOLEANS = {"true": Decimal(1), "false": Decimal(0)}
_NUMBER = re.compile(r"[+-]?([0-9]{1,99}([.,][0-9]{0,99})?|[.,][0-9]{1,99})([eE][+-]?[0-9]{1,3})?")
_SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!)")
_LIST = re.compile(r"""\[([-0-9"'{[].*)?\]|\{(["'].*)?\}""", re.DOTALL)
_THOUSANDS = r"[+-]?[1-9][0-9]{0,2}[%s][0-9]{3}"
_DAY = r"\d{4}[-/]\d\d?[-/]\d\d?"
_UTC = _DAY + r"([T ]\d\d:\d\d:\d\d(\.\d+)?(Z|\+00|\+00:00)?)?"
_ISO = _DAY + r"([T ]\d\d?:\d\d(:\d\d([.,]\d+)?)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)?)?"
_EPOCH_MICROS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}


def clean(cell: str | None) -> str:
    """Without the padding and the two spellings of accents, which no reader can see."""
    text = (cell or "").strip().strip("\0\ufeff")
    if cell and cell[0] == " " and len(text) > 1 and text[0] == text[-1] == '"':
        text = text[1:-1]  # After several spaces, DuckDB takes quotes for text.
    return unicodedata.normalize("NFC", text)


def folded(name: str | None) -> str:
    return clean(name).casefold()


def _look(text: str) -> str:
    """The same for labels that differ only in case, width, spaces or stray marks."""
    return re.sub(r"""[\s._*,;!'"\u200b]""", "", unicodedata.normalize("NFKC", text).casefold())


def remark_on_alike(labels: Sequence[str]) -> str | None:
    looks = Counter(map(_look, labels))
    if alike := [text for text in labels if looks[_look(text)] > 1]:
        return f"Labels that look alike were kept apart: {listed(alike)}. Mend them, or see --ignore-case."
    return None


def number_in(text: str) -> Decimal | None:
    """The number or boolean that a label spells, if it spells one."""
    if _NUMBER.fullmatch(text) and not re.fullmatch(_THOUSANDS % ",", text):
        return Decimal(text.replace(",", "."))
    return _BOOLEANS.get(text.lower())


def is_fraction(text: str) -> bool:
    return (number := number_in(text)) is not None and number != int(number)


def is_text(text: str) -> bool:
    return number_in(text) is None


def calls_for_text(text: str) -> bool:
    """Whether a cell that is not missing can only be read as a text label."""
    return (
        is_text(text) and text != "None" and not (_SPREADSHEET_ERROR.fullmatch(text) or _LIST.fullmatch(text))
    )


def is_whole(text: str) -> bool:
    return not is_text(text) and not is_fraction(text)


def missing_numbers(settings: Settings) -> list[Decimal]:
    """Codes such as -999 in --missing, which stand for that number however it is spelt."""
    return [number for number in map(number_in, settings.missing) if number is not None]


def is_missing(text: str, settings: Settings, as_text: bool) -> bool:
    if settings.missing:
        same_number = not as_text and number_in(text) in missing_numbers(settings)
        return not text or text in settings.missing or same_number
    # Among numbers, None is Python's word for nothing; among words it is a class, as in None, Mild, Severe.
    return not text or text in MISSING or (text == "None" and not as_text)


def as_label(text: str, settings: Settings, as_text: bool) -> Label:
    """A refusal's message follows the words "the column is this text,"."""
    if _SPREADSHEET_ERROR.fullmatch(text):
        raise ValueError("a spreadsheet's error. Correct it, or list it with --missing to skip such rows.")
    if not settings.text_labels and _LIST.fullmatch(text):
        raise ValueError(
            "a list. Count several labels a row with MultilabelConfusion, or pass --text-labels."
        )
    if as_text:
        return text.lower() if settings.ignore_case else text
    if (number := number_in(text)) is None:
        if settings.score and settings.pos_label is None:
            raise ValueError(
                "and among text labels --score needs the positive class; name it as --pos-label."
            )
        raise ValueError("text among labels that are numbers. If it is a class, pass --text-labels.")
    if number != int(number):
        raise ValueError(FRACTION)
    return int(number)


def positive(option: str | None, as_text: bool, ignore_case: bool = False) -> Label | None:
    """The label that --pos-label names."""
    if option is None:
        return None
    text = clean(option).lower() if ignore_case else clean(option)
    return text if as_text or not is_whole(text) else int(number_in(text) or 0)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def number_sql(role: str, settings: Settings, delimiter: str) -> str:
    """The finite number in a cell, or NULL. A mark that could as well group thousands is not guessed at."""
    plain, comma = f"try_cast({role} AS DOUBLE)", f"try_cast(replace({role}, ',', '.') AS DOUBLE)"
    if settings.decimal:
        return plain if settings.decimal == "." else f"if(contains({role}, '.'), NULL, {comma})"
    # Semicolons are chosen where the comma is the decimal mark. There, a weight of 1.234 may be 1234.
    doubtful = "," if delimiter != ";" else "." if role == "weight" else None
    number = f"coalesce({plain}, {comma})"
    if doubtful is None:
        return number
    grouped = f"regexp_full_match(trim({role}), '{_THOUSANDS % doubtful}')"
    return f"CASE WHEN NOT contains({role}, '{doubtful}') THEN {number} WHEN NOT {grouped} THEN {number} END"


def why_no_number(text: str) -> str:
    if re.fullmatch(_THOUSANDS % ".,", text):
        return (
            "which may hold decimals or thousands. Name the decimal mark with --decimal, or drop the other."
        )
    if re.search(r"[0-9][\s.,'][0-9]{3}\b", text) and re.fullmatch(r"[-0-9\s.,']+", text):
        return "and thousands separators are not read. Save the column without them, or check --decimal."
    return "no finite number. Correct it, or list it with --missing to skip such rows."


def time_sql(settings: Settings) -> str:
    """The time in a cell as epoch microseconds, or NULL."""
    text, form = "trim(moment)", settings.time_format
    if form is not None and form not in _EPOCH_MICROS:
        return f"epoch_us(try_strptime({text}, {literal(form)}))"
    epoch = f"try_cast(try_cast({text} AS DOUBLE) * {_EPOCH_MICROS[form or 's']} AS BIGINT)"
    if form is not None:
        return epoch
    # TIMESTAMP is the quicker, but drops an offset. Unchecked, both would read 01/02/24 as the year 1.
    tidied = rf"regexp_replace(replace({text}, ',', '.'), ' ([+-])', '\1')"
    iso = f"coalesce(try_cast({text} AS TIMESTAMPTZ), try_cast({tidied} AS TIMESTAMPTZ))"
    packed_date = rf"regexp_full_match({text}, '(19|20)\d\d[01]\d[0-3]\d')"
    return (
        f"CASE WHEN regexp_full_match(moment, '{_UTC}') THEN epoch_us(try_cast(moment AS TIMESTAMP)) "
        f"WHEN regexp_full_match({text}, '{_ISO}') THEN epoch_us({iso}) "
        f"WHEN NOT {packed_date} THEN {epoch} END"
    )


def step_sql(micros: str, settings: Settings) -> str:
    step = as_duration(settings.every or "", "--every")
    return f"{micros} - ({micros} % {step} + {step}) % {step}"


def why_no_time(text: str, settings: Settings) -> str:
    if not text:
        return "so the row has no step. Give it a time, or drop it."
    if settings.time_format:
        hint = " A year of two digits is %y." * ("%Y" in settings.time_format)
        return f"which is no time in the --time-format {quoted(settings.time_format)}.{hint}"
    if re.fullmatch(r"[0-9]{11,19}(\.[0-9]*)?", text):
        return "too large for epoch seconds. For milliseconds pass --time-format ms; likewise us and ns."
    if re.match(r"[0-9]{1,2}[-/.][0-9]{1,2}[-/.]", text):
        return (
            "and the order of day and month is never guessed. Give it, as in --time-format '%d/%m/%Y %H:%M'."
        )
    return "neither an ISO 8601 time nor epoch seconds. Give its form, as in --time-format '%Y%m%d'."
