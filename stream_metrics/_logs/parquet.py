"""A Parquet file as SQL."""

import re
from pathlib import Path

from .._errors import quoted
from .duck import Database
from .named_columns import locate
from .settings import LABELS, NUMBERS, Settings, kind
from .source import Source, file_sql, path_sql
from .spelling import NO_LIST

# What lies in the top folder of a table that keeps old versions of its rows.
_VERSIONED = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}


def parquet_source(path: str, settings: Settings, database: Database) -> Source:
    _check_is_current(path)
    file = f"read_parquet({file_sql(path)}, binary_as_string = true)"
    fields = _fields(path, database)
    names, values = [name for name, _ in fields], []
    for (_, stored), (name, sort, *_) in zip(fields, database.ask(f"DESCRIBE FROM {file}"), strict=True):
        # Spark and Hive write instants as INT96, which DuckDB takes for readings of a clock.
        column = 'log."{}"'.format(name.replace('"', '""'))
        values.append((f"{column}::TIMESTAMPTZ" if stored == "INT96" else column, sort))
    for name in dict.fromkeys(settings.columns.values()):
        stem, _, item = name.rpartition(".")
        if item.isdecimal() and name not in names and stem in names:
            sql, sort = values[names.index(stem)]
            if sort.endswith("]"):
                names.append(name)
                values.append((f"{sql}[{int(item) + 1}]", sort.rpartition("[")[0]))
    cells, numeric = {}, []
    for role, place in locate(settings, names).items():
        sql, sort = values[place]
        is_list = sort.endswith("]")
        if settings.has_lists and kind(role) in LABELS:
            cells[role] = f"coalesce({f'to_json({sql})' if is_list else sql}::VARCHAR, '{NO_LIST}')"
        elif is_list or sort.startswith(("STRUCT", "MAP")):
            hint = (
                f" For an item write {names[place]}.0; for several labels, --multilabel." if is_list else ""
            )
            raise ValueError(f"the column {quoted(names[place])} holds {sort}, and no plain value.{hint}")
        elif kind(role) in NUMBERS and re.search("INT|FLOAT|DOUBLE|DECIMAL", sort):
            numeric.append(role)
            # A float32 of 0.7 is a little less than 0.7, yet must reach that threshold, as its text does.
            is_cut = sort == "FLOAT" and settings.threshold is not None
            cells[role] = f"{sql}::VARCHAR::DOUBLE" if is_cut else sql
        else:
            cells[role] = f"{sql}::VARCHAR"
    return Source(f"{file} AS log", cells, numeric=numeric, names=names)


def _check_is_current(path: str) -> None:
    for folder in Path(path).resolve().parents:
        for marker, table in _VERSIONED.items():
            if any(folder.glob(marker)):
                raise ValueError(
                    f"it is part of {folder}, {table} table, whose files also hold rows that were changed or "
                    "deleted. Export the table's current rows first."
                )


def _fields(path: str, database: Database) -> list[tuple[str, str]]:
    """The columns as the file names and stores them. DuckDB renames those that differ only in letter case."""
    query = f"SELECT name, type, coalesce(num_children, 0) FROM parquet_schema({path_sql(path)})"
    fields, nested = [], 0
    for name, stored, children in database.ask(query)[1:]:
        if not nested:
            fields.append((name, stored))
        nested = max(nested - 1, 0) + children
    return fields
