"""Runs bfcl-eval's own command line on a served model, and reads its verdict on each case.

`list CATEGORY...` prints the cases; `run` reads a request, and writes one result for each case.
"""

import json
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# How vLLM and SGLang refuse a conversation that outgrows the model. Some cases do even if solved.
TOO_LONG = ["context length", "maximum model length"]


def lines(text: str) -> list[Json]:
    return [json.loads(line) for line in text.split("\n") if line.strip()]


def cases(category: str) -> Iterator[Json]:
    data = resources.files("bfcl_eval") / "data"
    files = [file for file in data.iterdir() if file.name.split("_", 2)[-1] == f"{category}.json"]
    if not files or not category.startswith("multi_turn_"):
        sys.exit(f"`{category}` is not one of BFCL's multi-turn categories, as multi_turn_base is")
    for entry in lines(files[0].read_text(encoding="utf-8")):
        said = [message["content"] for turn in entry["question"] for message in turn]
        # The categories are variants of the same scenarios, which their numbers name.
        group = entry["id"].rpartition("_")[2]
        yield {"id": entry["id"], "category": category, "group": group, "request": "\n".join(said)}


def run(request: Json) -> Iterator[Json]:
    work, model = Path(request["work"]), Path(request["model"])
    wanted = defaultdict(list)
    for case in request["cases"]:
        wanted[case["category"]].append(case["id"])
    (work / "test_case_ids_to_generate.json").write_text(json.dumps(wanted))
    settings = {"BFCL_PROJECT_ROOT": str(work), "REMOTE_OPENAI_BASE_URL": request["url"]}

    def bfcl(*words: str) -> None:
        # It asks the server for the model by the path that it was given, so that must be the name.
        command = [sys.executable, "-m", "bfcl_eval", *words, *request["arguments"]]
        subprocess.run(command, env=os.environ | settings, cwd=model.parent, check=True)

    served = ["--skip-server-setup", "--local-model-path", request["name"]]
    temperature = str(request["decoding"]["temperature"])
    bfcl("generate", "--run-ids", *served, "--temperature", temperature)
    bfcl("evaluate", "--partial-eval", "--test-category", ",".join(wanted))
    for category in wanted:
        yield from results(work, category)


def results(work: Path, category: str) -> Iterator[Json]:
    def read(sort: str) -> list[Json]:
        (file,) = (work / sort).rglob(f"*_{category}_{sort}.json")
        return lines(file.read_text(encoding="utf-8"))

    # The score file has a summary, and then only the failures.
    replies, (summary, *failures) = read("result"), read("score")
    failed = {entry["id"] for entry in failures}
    counts = (summary["total_count"], summary["correct_count"])
    if counts != (len(replies), len(replies) - len(failed)):
        sys.exit(f"bfcl-eval's summary of {category} does not match its cases")
    for reply in replies:
        # bfcl-eval would count an error of the server's as a wrong answer. Where it fails to write
        # the model's own malformed call back into the prompt, that is one.
        is_models_fault = "in _format_prompt" in reply.get("traceback", "")
        is_error = not isinstance(reply["result"], list)
        if is_error and any(words in str(reply["result"]) for words in TOO_LONG):
            yield {"id": reply["id"], "score": 0, "output": str(reply["result"]), "cut_off": True}
        elif is_error and not is_models_fault:
            yield {"id": reply["id"], "error": str(reply["result"])}
        else:
            output = json.dumps(reply["result"], ensure_ascii=False)
            yield {"id": reply["id"], "score": int(reply["id"] not in failed), "output": output}


def main(verb: str, *words: str) -> None:
    if verb == "list":
        print("\n".join(json.dumps(case) for category in words for case in cases(category)))
    else:
        request = json.loads(Path(words[0]).read_text(encoding="utf-8"))
        Path(request["out"]).write_text(
            "".join(json.dumps(result) + "\n" for result in run(request))
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
