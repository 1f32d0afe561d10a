"""What a command that fails raises."""

from typing import Any


class Error(RuntimeError):
    """A command failed, and not for what it was given."""


class InputError(Error, ValueError):
    """The rows or the options cannot be used.

    `errors` has the first bad rows, each with its `file`, `line`, `field` and `message`. For a table
    or a list, `file` is its name, and `row` its position from 0, as for `iloc`. The attributes `row`,
    `line` and `field` are those of the first.
    """

    def __init__(self, message: str, errors: list[dict[str, Any]] | None = None) -> None:
        super().__init__(message)
        self.errors = errors or []
        first = self.errors[0] if self.errors else {}
        self.row: int | None = first.get("row")
        self.line: int | None = first.get("line")
        self.field: str | None = first.get("field")
