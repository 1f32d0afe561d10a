"""A run's tools, for an agent that is a Python function."""

import json
import socket
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from ._errors import Error, InputError
from ._tables import write_records

LATE = "the run's time is up"


class RunEnded(Error):
    """The run's time is up, so it has gone on with what it had."""


class Tools:
    """What an agent is given.

    `workspace` is its folder, and `seed` its run's seed. Paths in calls start from the workspace.
    """

    def __init__(self, address: str, workspace: str, seed: int) -> None:
        self._address = address
        self.workspace = Path(workspace)
        self.seed = seed

    @property
    def briefing(self) -> str:
        """The goal, the rows, the tools and the budget, in words."""
        return (self.workspace / "TASK.md").read_text(encoding="utf-8")

    @cached_property
    def pool(self) -> list[dict[str, Any]]:
        """The rows to choose from."""
        with (self.workspace / "pool.jsonl").open(encoding="utf-8") as lines:
            return [json.loads(line) for line in lines]

    def write(self, name: str, rows: Iterable[Mapping[str, Any]]) -> str:
        """Saves rows in the workspace as JSON Lines, and returns the path to give a tool."""
        write_records(rows, self.workspace / name)
        return name

    def call(self, tool: str, /, **arguments: Any) -> Any:
        """A tool's result. A call that is refused raises `InputError`, and costs nothing."""
        with self._connection() as run:
            run.sendall(f"tool {tool}\n{json.dumps(arguments)}".encode())
            run.shutdown(socket.SHUT_WR)
            with run.makefile("rb") as answer:
                status, result = answer.read(1), json.load(answer)
        if status != b"0" and result["error"] == LATE:
            raise RunEnded(LATE)
        if status != b"0":
            raise (InputError if status == b"2" else Error)(result["error"])
        return result

    def _connection(self) -> socket.socket:
        run = socket.socket(socket.AF_UNIX)
        if run.connect_ex(self._address):
            run.close()
            raise RunEnded(LATE)
        return run


Agent = Callable[[Tools], Iterable[int] | None]


def play(agent: Agent, tools: Tools) -> None:
    # The run goes on once it has an answer and no client.
    with suppress(RunEnded), tools._connection():
        order = agent(tools)
        tools.call("leave", order=None if order is None else [row.__index__() for row in order])
