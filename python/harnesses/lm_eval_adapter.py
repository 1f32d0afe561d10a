"""Runs lm-evaluation-harness on a model's folder, and reads its first metric for each document.

`list TASK...` prints the cases; `run` reads a request, and writes one result for each case. A task
is one of the harness's names, or a YAML file, which is copied into `tasks`.
"""

import contextlib
import json
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]
OWN_TASKS = Path("tasks")


def cases(source: str) -> Iterator[Json]:
    from lm_eval.tasks import TaskManager

    if Path(source).is_file():
        OWN_TASKS.mkdir(exist_ok=True)
        shutil.copy(source, OWN_TASKS)
    for name, task in TaskManager().load([source])["tasks"].items():
        for number, document in enumerate(task.eval_docs):
            request = str(task.doc_to_text(document))
            yield {"id": f"{name}/{number}", "category": name, "request": request}


def run(request: Json) -> Iterator[Json]:
    work = Path(request["work"])
    wanted = defaultdict(list)
    for case in request["cases"]:
        wanted[case["category"]].append(int(case["id"].rpartition("/")[2]))
    # The harness goes through its documents in order, and names them by their place in this list.
    samples = work / "samples.json"
    samples.write_text(json.dumps({name: sorted(numbers) for name, numbers in wanted.items()}))
    model = json.dumps({"pretrained": request["model"]})
    command = [sys.executable, "-m", "lm_eval", "--model", "hf", "--model_args", model]
    command += ["--tasks", ",".join(wanted), "--samples", str(samples)]
    command += ["--log_samples", "--output_path", str(work / "out")]
    command += ["--include_path", str(OWN_TASKS)] if OWN_TASKS.is_dir() else []
    subprocess.run([*command, *request["arguments"]], check=True)
    for name in wanted:
        (file,) = (work / "out").rglob(f"samples_{name}_????-??-??T*.jsonl")
        with file.open(encoding="utf-8") as lines:
            logged = [json.loads(line) for line in lines]
        yield from (
            result(name, sample) for sample in logged if sample["filter"] == logged[0]["filter"]
        )


def result(task: str, sample: Json) -> Json:
    case, metric = f"{task}/{sample['doc_id']}", sample["metrics"][0]
    if not isinstance(sample[metric], int | float) or "perplexity" in metric:
        return {"id": case, "error": f"its first metric, {metric}, is no score from 0 to 1"}
    output = json.dumps(sample["filtered_resps"], ensure_ascii=False)
    return {"id": case, "score": float(sample[metric]), "output": output}


def main(verb: str, *words: str) -> None:
    if verb == "list":
        with contextlib.redirect_stdout(sys.stderr):
            listed = [json.dumps(case) for source in words for case in cases(source)]
        print("\n".join(listed))
    else:
        request = json.loads(Path(words[0]).read_text(encoding="utf-8"))
        Path(request["out"]).write_text(
            "".join(json.dumps(scored) + "\n" for scored in run(request))
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
