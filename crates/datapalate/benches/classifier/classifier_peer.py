"""The classification benchmark's trial in transformers, as a careful user would write it.

It pads each step only to its longest text, and has a fused optimiser, length-sorted evaluation, no
dropout and no trainer. Imports and loading are not timed.
"""

import json
import math
import random
import sys
import time
from pathlib import Path
from typing import Any

import onednn
import torch
import transformers

EVALUATION_BATCH = 64
# As in the trainer's `group_by_length`.
STEPS_SORTED_TOGETHER = 50

Rows = list[tuple[str, int]]


def regrouped(steps: list[Rows], tokenizer: Any) -> list[Rows]:
    size, found = len(steps[0]), []
    for start in range(0, len(steps), STEPS_SORTED_TOGETHER):
        rows = [row for step in steps[start : start + STEPS_SORTED_TOGETHER] for row in step]
        rows.sort(key=lambda row: len(tokenizer(row[0])["input_ids"]))
        found += [rows[at : at + size] for at in range(0, len(rows), size)]
    random.Random(1).shuffle(found)
    return found


def main() -> None:
    work = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    torch.set_num_threads(work["threads"])
    in_bf16 = work["precision"] == "bf16"
    if not in_bf16:
        onednn.use_if_quicker()
    tokenizer = transformers.AutoTokenizer.from_pretrained(work["model"])
    # Evaluation mode turns dropout off, and changes nothing else.
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        work["model"], num_labels=len(work["classes"])
    ).eval()

    def run(rows: Rows) -> tuple[Any, Any]:
        inputs = tokenizer([text for text, _ in rows], padding=True, return_tensors="pt")
        with torch.autocast("cpu", enabled=in_bf16):
            logits = model(**inputs).logits
        return logits.float(), torch.tensor([label for _, label in rows])

    started, settings = time.perf_counter(), work["optimizer"]
    steps = regrouped(work["steps"], tokenizer) if work["regroups"] else work["steps"]
    rate, warmup = settings["learning_rate"], math.ceil(settings["warmup"] * len(steps))
    optimizer = torch.optim.AdamW(model.parameters(), rate, weight_decay=0.0, fused=True)
    schedule = transformers.get_scheduler(settings["schedule"], optimizer, warmup, len(steps))
    for rows in steps:
        torch.autograd.backward(torch.nn.functional.cross_entropy(*run(rows)))
        torch.nn.utils.clip_grad_norm_(model.parameters(), settings["clip"], foreach=True)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()

    items, right = sorted(work["items"], key=lambda item: len(item[0])), 0
    with torch.inference_mode():
        for start in range(0, len(items), EVALUATION_BATCH):
            logits, labels = run(items[start : start + EVALUATION_BATCH])
            right += int((logits.argmax(-1) == labels).sum())
    found = {"seconds": time.perf_counter() - started, "accuracy": 100 * right / len(items)}
    json.dump(found, sys.stdout)


if __name__ == "__main__":
    main()
