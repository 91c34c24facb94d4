"""What the text of a cell means. Labels repeat, so their rules run in Python; those of numbers, in SQL."""

import ast
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal

from .._errors import listed
from .._inputs.labels import Label
from .settings import Settings, kind
from .source import literal

MISSING = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "-nan", "NULL", "null", "\\N"})
NO_LIST = "null"  # Where cells hold lists an empty one has no labels, so a null needs a spelling.
FRACTION = "a fraction and so no label. Give scores as --score; if it is a code, pass --text-labels."
TOKENS = (
    "which looks like the tags of tokens, whose order and repeats a set of labels would lose. Give each "
    "token a row, as pandas does with explode, and leave out --multilabel."
)
_BOOLEANS = {"true": Decimal(1), "false": Decimal(0)}
_NUMBER = re.compile(r"[+-]?([0-9]{1,99}([.,][0-9]{0,99})?|[.,][0-9]{1,99})([eE][+-]?[0-9]{1,3})?")
_SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!)")
_LIST = re.compile(r"""\[([-0-9"'{[].*)?\]|\{(["'].*)?\}""", re.DOTALL)
_ITEM = re.compile(r"""["](?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[-+]?[0-9][0-9.]*""")
_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f]")
_THOUSANDS = r"[+-]?[1-9][0-9]{0,2}[%s][0-9]{3}"


def clean(cell: str | None) -> str:
    """Without what no reader can see: padding, and the several spellings of accents, spaces and line ends."""
    text = (cell or "").strip().strip("\0\ufeff")
    if cell and cell[0] == " " and len(text) > 1 and text[0] == text[-1] == '"':
        text = text[1:-1]  # After several spaces, DuckDB takes quotes for text.
    text = text.replace("\r\n", "\n")
    return text if text.isascii() else unicodedata.normalize("NFC", _SPACE.sub(" ", text))


def folded(name: str | None) -> str:
    return clean(name).casefold()


def _look(text: str) -> str:
    """The same for labels that differ only in case, width, spaces or stray marks."""
    return re.sub(r"""[\s._*,;!'"\u200b]""", "", unicodedata.normalize("NFKC", text).casefold())


def look_alikes(texts: Sequence[str], look: Callable[[str], str] = _look) -> list[str]:
    looks = Counter(map(look, texts))
    return [text for text in texts if looks[look(text)] > 1]


def remark_on_alike(labels: Sequence[str]) -> str | None:
    if alike := look_alikes(labels):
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


def check_is_one_label(text: str, column: str, settings: Settings) -> None:
    """A refusal's message follows the words "the column is this text,"."""
    if _SPREADSHEET_ERROR.fullmatch(text):
        raise ValueError("a spreadsheet's error. Correct it, or list it with --missing to skip such rows.")
    if not settings.text_labels and _LIST.fullmatch(text):
        items = _ITEM.findall(text)
        if len(set(items)) < len(items):
            raise ValueError(TOKENS)
        raise ValueError(
            f"a list. In JSON or Parquet, name its one answer as {column}.0. For several labels a row pass "
            "--multilabel, and to take it as it stands, --text-labels."
        )


def members(text: str, settings: Settings) -> list[str]:
    """The labels in a cell of --multilabel. A refusal's message goes on in the same way."""
    is_list = text[:1] + text[-1:] in ("[]", "{}", "()")
    inner = text[1:-1].strip() if is_list else "" if text == "set()" else text
    if not is_list or (re.search("[a-zA-Z]", inner) and not re.search(r"""["'\[{(]""", inner)):
        return [label for label in map(clean, inner.split(settings.label_separator or ",")) if label]
    # Item by item, since NumPy writes no commas, and Python would read ['a' 'b'] as the one label ab.
    items = _ITEM.findall(inner)
    if not _ITEM.sub("", inner).strip(", \n"):
        with suppress(SyntaxError, ValueError):
            read: dict[str, Callable[[str], str]] = {'"': json.loads, "'": ast.literal_eval}
            return [clean(read.get(item[0], str)(item)) for item in items]
    raise ValueError("which is no plain list of labels. Write it as in JSON, such as [3, 7].")


def named(option: str, as_text: bool, ignore_case: bool = False) -> Label:
    """The label that an option or a column's name stands for."""
    text = clean(option).lower() if ignore_case else clean(option)
    return text if as_text or not is_whole(text) else int(number_in(text) or 0)


def positive(option: str | None, as_text: bool, ignore_case: bool = False) -> Label | None:
    return None if option is None else named(option, as_text, ignore_case)


def id_sql(settings: Settings) -> str:
    """An id without its padding, or the zeros that a column with gaps gives to whole numbers; or NULL."""
    missing = ["", *(settings.missing or sorted(MISSING))]
    tidy = r"regexp_replace(trim(id), '^(-?\d+)\.0+$', '\1')"
    checked = f"if(list_contains([{', '.join(map(literal, missing))}], {tidy}), NULL, {tidy})"
    # Most ids are told to be in order by their length, and by two marks that they lack.
    is_plain = f"strlen(id) > {max(len(text.encode()) for text in missing)}"
    return f"if({is_plain} AND NOT contains(id, '.') AND NOT contains(id, ' '), id, {checked})"


def number_sql(role: str, settings: Settings, delimiter: str) -> str:
    """The finite number in a cell, or NULL. A mark that could as well group thousands is not guessed at."""
    plain, comma = f"try_cast({role} AS DOUBLE)", f"try_cast(replace({role}, ',', '.') AS DOUBLE)"
    if settings.decimal:
        return plain if settings.decimal == "." else f"if(contains({role}, '.'), NULL, {comma})"
    # Semicolons are chosen where the comma is the decimal mark. There, a weight of 1.234 may be 1234.
    doubtful = "," if delimiter != ";" else "." if kind(role) != "score" else None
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
    if text.startswith("["):
        return "a list. Name its items by place, as COLUMN.0 and COLUMN.1."
    return "no finite number. Correct it, or list it with --missing to skip such rows."


def why_no_count(text: str) -> str:
    return why_no_number(text) if re.search("[0-9]", text) else "but a count is needed. Write 0 for none."
