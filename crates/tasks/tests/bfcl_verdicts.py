"""Prints right and wrong answers to BFCL's questions, each with the official checker's verdict."""

import copy
import json
import random
import sys
import types
from collections import defaultdict
from collections.abc import Iterator
from importlib import import_module, resources
from pathlib import Path
from typing import Any

SINGLE_TURN = ["simple_python", "multiple", "parallel", "parallel_multiple"]
CATEGORIES = SINGLE_TURN + [f"live_{name.removesuffix('_python')}" for name in SINGLE_TURN]
QUESTIONS_PER_FILE = 60
Calls = list[dict[str, Any]]


def official_checker() -> Any:
    # The checker imports every vendor's client only to ask whether a model renames functions.
    models = types.ModuleType("bfcl_eval.constants.model_config")
    vars(models)["MODEL_CONFIG_MAPPING"] = defaultdict(
        lambda: types.SimpleNamespace(underscore_to_dot=False)
    )
    sys.modules[models.__name__] = models
    return import_module("bfcl_eval.eval_checker.ast_eval.ast_checker")


def concrete(option: Any, rng: random.Random) -> Any:
    """One value that an accepted option stands for."""
    if isinstance(option, dict):
        picks = {
            key: rng.choice(values) if isinstance(values, list) and values else ""
            for key, values in option.items()
        }
        return {key: concrete(value, rng) for key, value in picks.items() if value != ""}
    return [concrete(item, rng) for item in option] if isinstance(option, list) else option


def other_value(value: Any) -> Any:
    if isinstance(value, bool):
        return not value
    if isinstance(value, (int, float)):
        return value + 1
    if isinstance(value, list):
        return value + value[:1] * 2
    return value + value[:1] * 2 if isinstance(value, str) else "other"


def answers(truth: list[dict[str, Any]], rng: random.Random) -> Iterator[tuple[str, Calls]]:
    right = [
        {"name": name, "arguments": concrete(accepted, rng)}
        for call in truth
        for name, accepted in call.items()
    ]
    yield "none", right
    yield "order", right[::-1]
    yield "call dropped", right[1:]
    yield "call repeated", right + right[:1]
    yield "name", [{**right[0], "name": right[0]["name"] + "_v2"}, *right[1:]]
    yield (
        "argument invented",
        [{**right[0], "arguments": {**right[0]["arguments"], "invented": 1}}, *right[1:]],
    )
    if not right[0]["arguments"]:
        return
    key, value = rng.choice(list(right[0]["arguments"].items()))
    changes = {
        "value": other_value(value),
        "type": [value] if isinstance(value, str) else str(value),
    }
    if isinstance(value, str):
        changes["case and spacing"] = value.upper().replace(" ", "  ")
    elif type(value) is int:
        changes["integer as float"] = float(value)
    elif isinstance(value, float) and value.is_integer():
        changes["float as integer"] = int(value)
    for change, new in changes.items():
        changed = copy.deepcopy(right)
        changed[0]["arguments"][key] = new
        yield change, changed
    del (changed := copy.deepcopy(right))[0]["arguments"][key]
    yield "argument dropped", changed


def read(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line]


def main() -> None:
    checker, rng, files = official_checker(), random.Random(1), []
    data = Path(str(resources.files("bfcl_eval"))) / "data"
    for category in CATEGORIES:
        path = data / f"BFCL_v4_{category}.json"
        truths = {
            row["id"]: row["ground_truth"] for row in read(data / "possible_answer" / path.name)
        }
        questions, cases = read(path), defaultdict(list)
        for question in rng.sample(questions, min(len(questions), QUESTIONS_PER_FILE)):
            truth = truths[question["id"]]
            for change, calls in answers(truth, rng):
                output = [{call["name"]: call["arguments"]} for call in copy.deepcopy(calls)]
                verdict = checker.ast_checker(
                    question["function"], output, truth, checker.Language.PYTHON, category, "any"
                )
                cases[question["id"]].append(
                    {"change": change, "calls": calls, "valid": verdict["valid"]}
                )
        files.append({"path": str(path), "cases": cases})
    json.dump(files, sys.stdout)


if __name__ == "__main__":
    main()
