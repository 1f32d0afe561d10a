"""What the functions return: a command's JSON as attributes, its text, and a view for notebooks."""

import copy
import html
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ._call import Outcome
from ._scorer import Scorer
from ._tables import Rows


class Fields:
    """A JSON object, whose fields are both attributes and keys."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._fields:
            raise AttributeError(f"there is no field {name!r}")
        return self[name]

    def __getitem__(self, name: str) -> Any:
        return with_attributes(self._fields[name])

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._fields]

    def __repr__(self) -> str:
        return repr(self._fields)

    def to_dict(self) -> dict[str, Any]:
        """The JSON that the command prints with `--json`."""
        return copy.deepcopy(self._fields)


def with_attributes(value: Any) -> Any:
    if isinstance(value, list):
        return [with_attributes(member) for member in value]
    return Fields(value) if isinstance(value, dict) else value


class Result(Fields):
    """A command's result. It prints as the command does, and a notebook shows its page too.

    `ok` is false where the command's exit status would not be 0: for rows that `check` finds
    invalid, a `fail_if` that fails, or a run that is unscored.
    """

    def __init__(
        self, outcome: Outcome, table: str | None = None, page: Callable[[], str] | None = None
    ) -> None:
        super().__init__(outcome.json)
        self.ok = outcome.status == 0
        self._text, self._table, self._page = outcome.text, table, page

    def to_pandas(self, field: str | None = None) -> Any:
        """A list of the result as a DataFrame. By default it is the main one, such as `pairs`."""
        import pandas

        field = field or self._table
        return pandas.json_normalize(self._fields[field] if field else self._fields)

    def __repr__(self) -> str:
        return self._text.rstrip()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_page": None}

    def _repr_html_(self) -> str:
        text = f'<pre style="white-space: pre-wrap">{html.escape(repr(self))}</pre>'
        if self._page is None:
            return text
        style = "width: 100%; height: 36em; border: 1px solid #8884"
        return (
            f'{text}<iframe sandbox style="{style}" srcdoc="{html.escape(self._page())}"></iframe>'
        )


class Task(Result, os.PathLike[str]):
    """A task's folder, with what `init` found. It keeps the function that scores it, if any."""

    def __init__(self, outcome: Outcome, path: Path, scorer: Scorer | None) -> None:
        super().__init__(outcome)
        self.path = path
        self.scorer = scorer

    def __fspath__(self) -> str:
        return str(self.path)


class Audit(Result):
    """What `audit` found.

    `suspicion` has one number for each row that was passed in, in their order: the chance that it
    is wrong. `cleaned` is the rows that are left, mended, and of the type that was passed in.
    """

    def __init__(self, outcome: Outcome, suspicion: list[float], cleaned: Rows) -> None:
        page = Path(outcome.json["report"])
        super().__init__(outcome, "rows", lambda: page.read_text(encoding="utf-8"))
        self.suspicion = suspicion
        self.cleaned = cleaned
