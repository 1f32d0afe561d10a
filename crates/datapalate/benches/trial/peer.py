"""The benchmark's trial in transformers + PEFT, as a careful user would write it.

Batches are of like length, logits are computed for the answers only, the adapter is merged before
generation, and generation is batched. Imports and loading are not timed.
"""

import json
import math
import sys
import time
from pathlib import Path
from typing import Any

import onednn
import torch
import transformers
from peft import PeftModel

GENERATION_BATCH = 32


def left_padded(rows: list[list[int]], filler: int) -> torch.Tensor:
    width = max(map(len, rows))
    return torch.tensor([[filler] * (width - len(row)) + row for row in rows])


def inputs(rows: list[list[int]]) -> dict[str, torch.Tensor]:
    return {
        "input_ids": left_padded(rows, 0),
        "attention_mask": left_padded([[1] * len(row) for row in rows], 0),
    }


def train(model: Any, steps: list[list[dict[str, Any]]], settings: dict[str, Any]) -> list[float]:
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(
        trained,
        lr=settings["learning_rate"],
        betas=(settings["beta1"], settings["beta2"]),
        eps=settings["epsilon"],
        weight_decay=settings["weight_decay"],
        fused=True,
    )
    warmup = math.ceil(settings["warmup"] * len(steps))
    schedule = transformers.get_scheduler(settings["schedule"], optimizer, warmup, len(steps))
    losses = []
    for examples in steps:
        batch = inputs([example["tokens"][:-1] for example in examples])
        answers = [example["tokens"][example["supervised"].index(True) :] for example in examples]
        labels = left_padded(answers, -100)
        positions = (batch["attention_mask"].cumsum(1) - 1).clamp(min=0)
        logits = model(
            **batch, position_ids=positions, logits_to_keep=labels.shape[1], use_cache=False
        ).logits
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten())
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(trained, settings["clip"])
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def generate(
    model: Any, prompts: list[list[int]], most_tokens: int, stop_tokens: list[int]
) -> list[list[int]]:
    order = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
    outputs: list[list[int]] = [[] for _ in prompts]
    for first in range(0, len(order), GENERATION_BATCH):
        indices = order[first : first + GENERATION_BATCH]
        batch = inputs([prompts[index] for index in indices])
        with torch.inference_mode():
            written = model.generate(
                **batch,
                do_sample=False,
                max_new_tokens=most_tokens,
                eos_token_id=stop_tokens,
                pad_token_id=stop_tokens[0],
            )
        for index, tokens in zip(
            indices, written[:, batch["input_ids"].shape[1] :].tolist(), strict=True
        ):
            outputs[index] = tokens[
                : next((at for at, token in enumerate(tokens) if token in stop_tokens), None)
            ]
    return outputs


def main() -> None:
    work = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    torch.set_num_threads(work["threads"])
    dtype = torch.bfloat16 if work["precision"] == "bf16" else torch.float32
    if work["timed"] and dtype == torch.float32:
        onednn.use_if_quicker()
    base = transformers.AutoModelForCausalLM.from_pretrained(work["model"], dtype=dtype)
    model = PeftModel.from_pretrained(base, work["start"], is_trainable=True)

    started = time.perf_counter()
    losses = train(model.train(), work["steps"], work["optimizer"])
    trained = time.perf_counter()
    prompts = [request["prompt"] for request in work["requests"]]
    outputs = generate(
        model.merge_and_unload().eval(),
        prompts,
        work["decoding"]["max_new_tokens"],
        work["stop_tokens"],
    )
    times = {
        "training_seconds": trained - started,
        "generation_seconds": time.perf_counter() - trained,
    }
    path = Path("/proc/self/status")
    status = path.read_text() if path.exists() else ""
    json.dump({"losses": losses, "outputs": outputs, "status": status, **times}, sys.stdout)


if __name__ == "__main__":
    main()
