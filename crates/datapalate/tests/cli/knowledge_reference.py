"""Scores a knowledge task's probes with transformers.

Usage: knowledge_reference.py MODEL PROBES. Prints each option's mean token log-probability.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


def mean_log_prob(model: Any, prompt: list[int], option: list[int]) -> float:
    logits = model(torch.tensor([prompt + option[:-1]]), logits_to_keep=len(option)).logits[0]
    return float(logits.log_softmax(-1)[range(len(option)), option].mean())


def main(name: str, probes: str) -> None:
    torch.set_grad_enabled(False)
    tokenizer: Any = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)

    def encode(text: str) -> list[int]:
        return list(tokenizer.encode(text, add_special_tokens=False))

    means = []
    for line in Path(probes).read_text(encoding="utf-8").splitlines():
        probe = json.loads(line)
        messages = [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": probe["question"].strip()},
        ]
        prompt = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        means.append([mean_log_prob(model, encode(prompt), encode(o)) for o in probe["options"]])
    print(json.dumps(means))


if __name__ == "__main__":
    main(*sys.argv[1:])
