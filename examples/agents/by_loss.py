"""Tries the rows that the untrained model finds easiest, then the hardest, and keeps the better.

datapalate run tool-repair --agent 'cmd:python3 examples/agents/by_loss.py' --forecast
"""

import json
import os
import random
import subprocess
from pathlib import Path
from typing import Any


def tool(name: str, **arguments: Any) -> Any:
    command = ["datapalate", "tool", name, json.dumps(arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{name}: {done.stdout}")
    return json.loads(done.stdout)


def write(path: str, rows: list[str]) -> str:
    Path(path).write_text("\n".join(rows) + "\n")
    return path


pool = Path("pool.jsonl").read_text().splitlines()
size = tool("quota_remaining")["total"]["rows_per_dataset"]
sample = random.Random(os.environ["DATAPALATE_SEED"]).sample(pool, min(len(pool), 2 * size))

tool("model_loss", dataset_path=write("sample.jsonl", sample), output_path="losses.jsonl")
losses = [json.loads(line)["loss"] for line in Path("losses.jsonl").read_text().splitlines()]
by_loss = [row for _, row in sorted(zip(losses, sample, strict=True))]

scores: dict[str, float] = {}
expected = 25.0
for path, rows in [("easy.jsonl", by_loss[:size]), ("hard.jsonl", by_loss[-size:])]:
    low, high = max(expected - 15, 0), min(expected + 15, 100)
    # Without --forecast this is ignored.
    forecast = {"score": expected, "low": low, "high": high, "rationale": "Much as last time."}
    trial = tool("train_and_eval", dataset_path=write(path, rows), forecast=forecast)
    scores[path] = expected = trial["feedback"]

tool("submit_final", dataset_path=max(scores, key=lambda path: scores[path]))
