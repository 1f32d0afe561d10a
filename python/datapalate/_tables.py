"""Rows in memory as files for the command's own readers, and back again."""

import json
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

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
        rows = rows.with_format("arrow")[:]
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
        return None if math.isnan(value) else value
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return plain(value.tolist()) if hasattr(value, "tolist") else value


def write_records(rows: Iterable[Mapping[str, Any]], path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(plain(row)) + "\n" for row in rows)


def restored(original: Rows, path: Path, kept: list[int], changed: set[int]) -> Rows:
    """The cleaned file at `path`, in the type of `original`, whose rows `kept` it holds."""
    if is_of("polars", original):
        import polars

        return polars.read_ipc_stream(path)
    if path.suffix == ".jsonl":
        with path.open(encoding="utf-8") as lines:
            rows = [json.loads(line) for line in lines]
    else:
        import pyarrow.ipc

        table = pyarrow.ipc.open_stream(path.read_bytes()).read_all()
        if not is_of("pandas", original):
            return type(original)(table) if is_of("datasets", original) else table
        rows = table.to_pylist()
    edits = {at: rows[at] for at, position in enumerate(kept) if position in changed}
    if is_of("pandas", original):
        return edited_frame(original.iloc[kept].copy(), edits)
    return [edits.get(at, dict(original[position])) for at, position in enumerate(kept)]


def edited_frame(frame: Any, edits: dict[int, dict[str, Any]]) -> Any:
    """Only the cells that differ are set, so that all others keep their types."""
    for place, name in enumerate(frame.columns):
        for at, row in edits.items():
            new = row.get(str(name))
            if plain(new) == plain(frame.iat[at, place]):
                continue
            if frame[name].dtype == "category" and new not in frame[name].cat.categories:
                frame[name] = frame[name].cat.add_categories([new])
            frame.iat[at, place] = new
    return frame
