"""Runs Harbor's own command line, with Terminus-2 on a served model, and reads each trial's reward.

`list SOURCE...` copies tasks into ./tasks and prints them as cases; `run` reads a request, and
writes one result for each case.
"""

import glob
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]

HUB = "hf://datasets/"
TASKS = Path("tasks")
HARBOR = [sys.executable, "-c", "from harbor.cli.main import app; app()"]
# What the model brings on itself. Its work is still tested, and the reward stands.
MODELS_OWN = {"AgentTimeoutError", "ContextLengthExceededError", "OutputLengthExceededError"}


def cases(source: str) -> Iterator[Json]:
    if source.startswith(HUB):
        from huggingface_hub import snapshot_download

        name, _, revision = source.removeprefix(HUB).partition("@")
        source = snapshot_download(name, repo_type="dataset", revision=revision or None)
    folders = sorted(file.parent for file in Path(source).glob("*/task.toml"))
    if not folders:
        sys.exit(f"{source} holds no task: none of its folders has a task.toml")
    for folder in folders:
        shutil.copytree(folder, TASKS / folder.name)
        yield {"id": folder.name, "request": (folder / "instruction.md").read_text("utf-8")}


def arguments(request: Json) -> list[str]:
    words = ["run", "--path", str(TASKS.resolve()), "--yes", "--n-attempts", "1"]
    words += ["--jobs-dir", request["work"], "--job-name", "job"]
    words += ["--agent", "terminus-2", "--model", f"openai/{request['name']}"]
    words += ["--agent-kwarg", f"api_base={request['url']}"]
    words += ["--agent-kwarg", f"temperature={request['decoding']['temperature']}"]
    limit = {"max_tokens": request["decoding"]["max_new_tokens"]}
    words += ["--agent-kwarg", f"llm_call_kwargs={json.dumps(limit)}"]
    for case in request["cases"]:
        words += ["--include-task-name", glob.escape(case["id"])]
    return [*words, *request["arguments"]]


def results(job: Path) -> Iterator[Json]:
    from harbor.models.trial.result import TrialResult

    for file in sorted(job.glob("*/result.json")):
        trial = TrialResult.model_validate_json(file.read_text(encoding="utf-8"))
        name, faults = trial.task_id.get_name(), trial.recorded_exceptions()
        rewards = (trial.verifier_result and trial.verifier_result.rewards) or {}
        reward = next(iter(rewards.values())) if len(rewards) == 1 else rewards.get("reward")
        # Harbor would count a trial without a reward as zero.
        if errors := [
            fault for fault in faults if reward is None or fault.exception_type not in MODELS_OWN
        ]:
            yield {
                "id": name,
                "error": f"{errors[0].exception_type}: {errors[0].exception_message}",
            }
        elif faults and not (trial.agent_result and trial.agent_result.n_output_tokens):
            yield {
                "id": name,
                "error": f"{faults[0].exception_type} before the server's first reply",
            }
        elif reward is None:
            yield {"id": name, "error": "its tests gave no single reward"}
        else:
            output = ", ".join(fault.exception_type for fault in faults)
            yield {"id": name, "score": reward, "output": output}


def main(verb: str, *words: str) -> None:
    if verb == "list":
        print("\n".join(json.dumps(case) for source in words for case in cases(source)))
        return
    request = json.loads(Path(words[0]).read_text(encoding="utf-8"))
    # The client wants a key, and a real one of the user's is not for this server.
    settings = {"HARBOR_TELEMETRY": "off", **os.environ, "OPENAI_API_KEY": "none"}
    subprocess.run([*HARBOR, *arguments(request)], env=settings, check=True)
    found = results(Path(request["work"], "job"))
    Path(request["out"]).write_text("".join(json.dumps(result) + "\n" for result in found))


if __name__ == "__main__":
    main(*sys.argv[1:])
