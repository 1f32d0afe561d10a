"""One function for each command. All take `store`, and `progress=False` for silence."""

import hashlib
import inspect
import math
import os
import shlex
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ._call import Call
from ._command import python_running
from ._errors import InputError
from ._results import Audit, Result, Task
from ._scorer import Scorer, is_scored_so
from ._tables import Rows, is_path, restored
from ._tools import Agent, Tools

TaskName = str | os.PathLike[str]
Selector = Callable[[list[dict[str, Any]]], Iterable[int]]


def init(
    folder: TaskName,
    *,
    eval: Rows,
    pool: Rows = None,
    hidden: Rows = None,
    fine_tuning: Rows = None,
    kind: str | None = None,
    model: TaskName | None = None,
    map: Mapping[str, str] | None = None,
    scorer: Scorer | None = None,
    **options: Any,
) -> Task:
    """Makes a task in a new folder, from `eval`, the examples that you trust.

    `map` names columns that are not recognised, as in `{"label": "topic"}`. For free text, `scorer`
    gets an item's `id`, `prompt`, `output`, `answer` and `answers`, and returns from 0 to 1.
    """
    if scorer is not None:
        options["score_command"] = shlex.join(python_running("_scorer"))
    with Call() as call:
        given = {"eval": eval, "pool": pool, "hidden": hidden, "fine_tuning": fine_tuning}
        # Rows that serve twice are one file, which `init` then splits.
        files: dict[int, list[str]] = {}
        for role, rows in given.items():
            if id(rows) not in files:
                files[id(rows)] = call.files(rows, role)
            options[role] = files[id(rows)]
        options |= {"kind": kind, "model": model, "map": map}
        outcome = call.execute("init", [os.fspath(folder)], options)
    return Task(outcome, Path(folder).absolute(), scorer)


def check(task: TaskName, rows: Rows, **options: Any) -> Result:
    """Validates rows without training. `show=2` gives the first two as the model sees them."""
    with Call() as call:
        arguments = [os.fspath(task), call.file(rows, "rows")]
        return Result(call.execute("check", arguments, options), "errors")


def compare(
    task: TaskName,
    datasets: Mapping[str, Rows] | Sequence[Rows],
    *,
    seeds: int | None = None,
    minutes: float | None = None,
    margin: float | None = None,
    by: str | Sequence[str] | None = None,
    curve: bool = False,
    scorer: Scorer | None = None,
    **options: Any,
) -> Result:
    """Trains on each dataset, and gives a verdict on the one that comes first: `pairs[0].verdict`."""
    if is_path(datasets) or not isinstance(datasets, Mapping | list | tuple):
        raise TypeError('give the datasets as a dict, such as {"new": new, "old": old}, or a list')
    options |= {"seeds": seeds, "minutes": minutes, "margin": margin, "by": by, "curve": curve}
    if isinstance(datasets, Mapping):
        named = [(str(name), rows) for name, rows in datasets.items()]
    else:
        named = [
            (Path(rows).name if is_path(rows) else f"dataset {place}", rows)
            for place, rows in enumerate(datasets, 1)
        ]
    if isinstance(datasets, Mapping) or not all(is_path(rows) for rows in datasets):
        options["name"] = [name for name, _ in named]
    with Call() as call:
        arguments = [os.fspath(task), *(call.file(rows, name) for name, rows in named)]
        outcome = call.execute("compare", arguments, options, scorer_of(task, scorer))
    return Result(outcome, "pairs", page_of([outcome.json.get("id")], options))


def audit(
    task: TaskName,
    rows: Rows,
    *,
    out: TaskName | None = None,
    no_proof: bool = False,
    scorer: Scorer | None = None,
    **options: Any,
) -> Audit:
    """Finds the wrong rows, mends or removes them, and trains to see whether that is better.

    Its files go to `out`, or else to a new temporary folder. `rows` is never changed.
    """
    with Call() as call:
        file, scorer = call.file(rows, "rows"), scorer_of(task, scorer)
        options |= {
            "out": out or tempfile.mkdtemp(prefix="datapalate-audit-"),
            "no_proof": no_proof,
        }
        outcome = call.execute("audit", [os.fspath(task), file], options, scorer)
        audited, cleaned = outcome.json["rows"], Path(outcome.json["cleaned"])
        if is_path(rows):
            suspicion = [row["suspicion"] for row in audited]
            return Audit(outcome, suspicion, str(cleaned) if isinstance(rows, str) else cleaned)
        # A row without a label is not judged, and stays.
        judged, other = (
            {row["line"] - 1: row for row in audited},
            {"suspicion": math.nan, "action": "kept"},
        )
        every = [judged.get(at, other) for at in range(len(rows))]
        cleaned = restored(rows, Path(file), cleaned, [row["action"] for row in every])
    return Audit(outcome, [row["suspicion"] for row in every], cleaned)


def calibrate(
    task: TaskName,
    *,
    data: Rows = None,
    seeds: int | None = None,
    rungs: Sequence[str] | None = None,
    scorer: Scorer | None = None,
    **options: Any,
) -> Result:
    """Says whether the task can tell good data from bad: `passes`."""
    with Call() as call:
        options |= {"data": call.files(data, "data"), "seeds": seeds, "rungs": rungs}
        outcome = call.execute("calibrate", [os.fspath(task)], options, scorer_of(task, scorer))
    return Result(outcome, "rungs", page_of([outcome.json.get("id")], options))


def run(
    task: TaskName | Sequence[TaskName],
    agent: str | Agent | Sequence[str | Agent] = (),
    *,
    selector: Selector | Sequence[Selector] = (),
    repeats: int | None = None,
    scorer: Scorer | None = None,
    **options: Any,
) -> Result:
    """Scores agents on tasks, beside the untrained model, random rows and an expert.

    An agent is what `--agent` takes, or a function that gets `Tools`. A selector is a function that
    gets the pool as a list of dicts, and returns its positions, best first; an agent may return such
    a list too. Functions run in this process, so their runs are marked as not isolated.
    """
    tasks, names, functions = listed(task), [], {}
    players = [(one, one) for one in listed(agent)]
    players += [(one, selecting(one)) for one in listed(selector)]
    for given, player in players:
        if isinstance(given, str):
            names.append(given)
            continue
        name = getattr(given, "__name__", type(given).__name__)
        if name in functions:
            raise InputError(f"two functions are called {name}; give each its own name")
        functions[name] = player
        names.append(f"mcp:{name}@{version_of(given)}")
    options |= {"agent": names, "repeats": repeats}
    scorers = {scorer_of(one, scorer) for one in tasks}
    if len(scorers - {None}) > 1:
        raise InputError("these tasks have different scorers; run each on its own")
    with Call() as call:
        arguments = [os.fspath(one) for one in tasks]
        outcome = call.execute(
            "run", arguments, options, next(filter(None, scorers), None), functions
        )
    return Result(
        outcome, "runs", page_of([one["id"] for one in outcome.json.get("runs", [])], options)
    )


def report(*ids: str, out: TaskName | None = None, **options: Any) -> Result:
    """The leaderboard of these runs, studies or comparisons, or of the whole store."""
    with Call() as call:
        outcome = call.execute("report", ids, options | {"out": out})
    return Result(outcome, "tasks", page_of(list(ids), options, may_be_all=True))


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def scorer_of(task: TaskName, given: Scorer | None) -> Scorer | None:
    scorer = given or (task.scorer if isinstance(task, Task) else None)
    if is_scored_so(Path(task)) != (scorer is not None):
        fault = (
            "was made without a scorer, so give it to `init`" if scorer else "needs its `scorer`"
        )
        raise InputError(f"the task {os.fspath(task)} {fault}")
    return scorer


def selecting(selector: Selector) -> Agent:
    def play(tools: Tools) -> Iterable[int]:
        if (order := selector(tools.pool)) is None:
            raise InputError(
                "the selector returned nothing; return the pool's positions, best first"
            )
        return order

    return play


def version_of(function: Any) -> str:
    """Changes with a function's source, so that an edited one is another agent."""
    try:
        source = inspect.getsource(function)
    except (OSError, TypeError):
        source = os.urandom(16).hex()
    return hashlib.sha256(source.encode()).hexdigest()


def page_of(
    ids: list[Any], options: Mapping[str, Any], may_be_all: bool = False
) -> Callable[[], str] | None:
    """A notebook is passed on, so its page has no evaluation item unless `show_items` says so."""
    if None in ids or not (ids or may_be_all):
        return None
    kept = {name: options.get(name) for name in ["store", "show_items", "show_paths"]}

    def page() -> str:
        with Call() as call:
            path = Path(call.scratch.name, "page.html")
            call.execute("report", ids, kept | {"out": path, "progress": False})
            return path.read_text(encoding="utf-8")

    return page
