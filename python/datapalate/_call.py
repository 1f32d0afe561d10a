"""One command: its flags and files, the process that carries it out, and its failure."""

import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _tables
from ._command import python_running
from ._errors import Error, InputError
from ._progress import Progress
from ._scorer import Scorer, serving
from ._tools import Agent, Tools, play

BAD_INPUT = 2
# The command line parts these flags' values at commas.
LISTS = ["map", "ignore", "class_names"]
# Time to cancel Slurm's jobs.
SECONDS_TO_END = 1.5

# The worker's lines, a scorer's failure, and nothing once the worker has ended.
Events = queue.SimpleQueue[str | Exception | None]


@dataclass(frozen=True)
class Outcome:
    json: dict[str, Any]
    text: str
    status: int


class Call:
    """A context, which holds the files of the rows that are in memory."""

    def __init__(self) -> None:
        self.scratch = tempfile.TemporaryDirectory(prefix="datapalate-")
        # What to call each of those files.
        self.names: dict[str, str] = {}

    def __enter__(self) -> "Call":
        return self

    def __exit__(self, *_: object) -> None:
        self.scratch.cleanup()

    def file(self, rows: _tables.Rows, name: str) -> str:
        if _tables.is_path(rows):
            return str(os.fspath(rows))
        folder = Path(tempfile.mkdtemp(dir=self.scratch.name))
        path = str(_tables.save(rows, folder / "rows"))
        self.names[path] = name
        return path

    def files(self, rows: _tables.Rows, name: str) -> list[str]:
        """Of one set of rows, or of a list of such."""
        is_several = isinstance(rows, list | tuple) and rows and not isinstance(rows[0], Mapping)
        if is_several:
            return [self.file(one, f"{name} {place}") for place, one in enumerate(rows, 1)]
        return [] if rows is None else [self.file(rows, name)]

    def execute(
        self,
        command: str,
        arguments: Sequence[str],
        options: Mapping[str, Any],
        scorer: Scorer | None = None,
        agents: Mapping[str, Agent] | None = None,
    ) -> Outcome:
        options = dict(options)
        progress = Progress(options.pop("progress", True))
        words = [command, *flags(options), "--", *arguments]
        events: Events = queue.SimpleQueue()
        with (
            serving(scorer, Path(self.scratch.name), events.put) as variables,
            started(words, variables, events),
        ):
            try:
                outcome = self.follow(events, progress, agents or {})
            finally:
                progress.clear()
        if "error" in outcome.json:
            if outcome.status == BAD_INPUT:
                raise InputError(outcome.json["error"], outcome.json.get("errors"))
            raise Error(outcome.json["error"])
        return outcome

    def follow(self, events: Events, progress: Progress, agents: Mapping[str, Agent]) -> Outcome:
        while (line := events.get()) is not None:
            if isinstance(line, Exception):
                raise line
            event = json.loads(line)
            text, seat = self.renamed(event["text"]), event.get("seat")
            if event["event"] == "result":
                return Outcome(self.renamed(event["json"]), text, event["status"])
            if event["event"] == "status":
                progress.status(text)
            elif seat and seat["agent"] in agents:
                progress.clear()
                play(agents[seat["agent"]], Tools(seat["socket"], seat["workspace"], seat["seed"]))
            else:
                progress.note(text)
        raise Error("datapalate ended in the middle of its work; memory may have run out")

    def renamed(self, value: Any) -> Any:
        """With tables' names in place of their files, and each problem's position in its table."""
        if isinstance(value, str):
            for path, name in self.names.items():
                value = value.replace(path, name)
        elif isinstance(value, list):
            return [self.renamed(member) for member in value]
        elif isinstance(value, dict):
            has_row = isinstance(value.get("line"), int) and value.get("file") in self.names
            row = {"row": value["line"] - 1} if has_row else {}
            return {key: self.renamed(member) for key, member in value.items()} | row
        return value


def flags(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            yield flag
        elif value is not None and value is not False:
            if isinstance(value, Mapping) and name != "map":
                raise InputError(f"{name} takes a value or a list, and not a dict")
            for word in words_of(value):
                if name in LISTS and "," in word and not isinstance(value, str):
                    raise InputError(f"{name} cannot hold a comma, as {word!r} does; rename that")
                yield f"{flag}={word}"


def words_of(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{key}={member}" for key, member in value.items()]
    if isinstance(value, Iterable) and not _tables.is_path(value):
        return [word for member in value for word in words_of(member)]
    return [str(os.fspath(value) if _tables.is_path(value) else value)]


@contextmanager
def started(words: list[str], variables: dict[str, str], events: Events) -> Iterator[None]:
    # So that `python3` is this Python, for the torch engine and for agents.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    with subprocess.Popen(
        [*python_running("_worker"), *words],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
        env=os.environ | variables | {"PATH": path},
        start_new_session=True,
    ) as worker:
        # In a thread, or the worker would block on a full pipe while a function plays.
        threading.Thread(target=listen, args=(worker.stdout, events), daemon=True).start()
        try:
            yield
        except BaseException:
            # Windows can send no interrupt, and has no jobs to cancel.
            worker.send_signal(signal.SIGTERM if os.name == "nt" else signal.SIGINT)
            try:
                worker.wait(SECONDS_TO_END)
            except subprocess.TimeoutExpired:
                worker.kill()
            raise
        finally:
            worker.wait()


def listen(lines: Iterable[str], events: Events) -> None:
    try:
        for line in lines:
            events.put(line)
    except ValueError:
        # The pipe was closed, since nobody waits any more.
        pass
    events.put(None)
