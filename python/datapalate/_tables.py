"""Rows in memory as files for the command's own readers, and back again."""

import json
import math
import os
from collections.abc import Iterable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

from . import _native

# A path, a list of dicts, or a table: pandas, Polars, `datasets`, or anything that speaks Arrow.
Rows = Any


def is_path(rows: Rows) -> bool:
    return isinstance(rows, str | os.PathLike)


def is_of(package: str, value: object) -> bool:
    """It imports nothing, so no package is needed until its tables are used."""
    return any(kind.__module__.partition(".")[0] == package for kind in type(value).__mro__)


def save(rows: Rows, stem: Path) -> Path:
    if is_of("datasets", rows) and hasattr(rows, "with_format") and not isinstance(rows, Mapping):
        # This heeds any selection or shuffle, and keeps the classes' names.
        is_transformed = getattr(rows, "format", {}).get("type") == "custom"
        rows = list(rows) if is_transformed else rows.with_format("arrow")[:]
    if is_of("polars", rows) and hasattr(rows, "schema"):
        # It hands over a column of nulls in a form that Arrow does not allow.
        rows = rows.cast({name: str for name, kind in rows.schema.items() if str(kind) == "Null"})
    if is_of("pandas", rows) and hasattr(rows, "columns"):
        rows = pandas_rows(rows)
    if hasattr(rows, "__arrow_c_stream__"):
        _native.write_table(rows.__arrow_c_stream__(), path := stem.with_suffix(".arrow"))
        return path
    if not isinstance(rows, list | tuple) or not all(isinstance(row, Mapping) for row in rows):
        wanted = "a DataFrame, a Dataset (one split), an Arrow table, a list of dicts or a path"
        raise TypeError(f"rows are {wanted}, and this is a {type(rows).__name__} of another sort")
    write_records(rows, path := stem.with_suffix(".jsonl"))
    return path


def pandas_rows(frame: Any) -> Rows:
    """Without the index. Arrow would give the dicts of a column one type, and turn 1 into 1.0."""
    if not frame.columns.is_unique:
        raise ValueError("two columns have one name; rename or drop one")
    frame = frame.reset_index(drop=True).rename(columns=str)
    try:
        import pyarrow  # noqa: F401
    except ImportError:
        return frame.to_dict("records")
    objects = frame.select_dtypes(include="object", exclude="string")
    is_flat = all(isinstance(cell, str) for name in objects for cell in objects[name].dropna())
    return frame if is_flat else frame.to_dict("records")


def plain(value: Any) -> Any:
    """As JSON has it. Whatever stands for a missing value becomes null."""
    if isinstance(value, Mapping):
        return {str(key): plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [plain(member) for member in value]
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return plain(value.tolist()) if hasattr(value, "tolist") else value


def opaque(value: object) -> object:
    """Bytes and other objects must not pass for text, and matter only in a column that is read."""
    return str(value) if isinstance(value, UUID | Decimal) else {"type": type(value).__name__}


def write_records(rows: Iterable[Mapping[str, Any]], path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(plain(row), default=opaque) + "\n" for row in rows)


def restored(original: Rows, saved: Path, cleaned: Path, actions: list[str]) -> Rows:
    """The cleaned file in the type of `original`, whose own file is `saved`."""
    if is_of("polars", original):
        import polars

        return polars.read_ipc_stream(cleaned)
    if is_of("datasets", original) and cleaned.suffix == ".jsonl":
        return type(original).from_list(records(cleaned))
    if not (is_of("pandas", original) or isinstance(original, list | tuple)):
        return type(original)(table(cleaned)) if is_of("datasets", original) else table(cleaned)
    kept = [at for at, action in enumerate(actions) if action != "removed"]
    before = records(saved)
    # Only the cells that differ are set, so that all others keep their types.
    edits = [
        {name: cell for name, cell in row.items() if cell != before[at].get(name)}
        if actions[at] == "changed"
        else {}
        for at, row in zip(kept, records(cleaned), strict=True)
    ]
    if is_of("pandas", original):
        return edited_frame(original.iloc[kept].copy(), edits)
    return [{**original[at], **cells} for at, cells in zip(kept, edits, strict=True)]


def table(path: Path) -> Any:
    import pyarrow.ipc

    return pyarrow.ipc.open_stream(path.read_bytes()).read_all()


def records(path: Path) -> list[dict[str, Any]]:
    if path.suffix == ".arrow":
        return list(table(path).to_pylist())
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def edited_frame(frame: Any, edits: list[dict[str, Any]]) -> Any:
    places = {str(name): place for place, name in enumerate(frame.columns)}
    for at, cells in enumerate(edits):
        for name, cell in cells.items():
            column = frame.iloc[:, places[name]]
            if column.dtype == "category" and cell not in column.cat.categories:
                frame.isetitem(places[name], column.cat.add_categories([cell]))
            frame.iat[at, places[name]] = cell
    return frame
