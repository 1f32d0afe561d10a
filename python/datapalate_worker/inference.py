"""Log-probabilities, vectors and generation, in batches of similar lengths."""

import random
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch

from .losses import ROWS_AT_ONCE
from .network import Network
from .protocol import Json, Refusal, Report

Input = TypeVar("Input")
Output = TypeVar("Output")


def in_batches(
    inputs: Sequence[Input],
    length: Callable[[Input], int],
    work: Callable[[list[Input]], list[Output]],
    report: Report,
    tokens_at_once: int,
) -> list[Output]:
    # The longest first, so that running out of memory comes early.
    order = sorted(range(len(inputs)), key=lambda index: -length(inputs[index]))
    found: dict[int, Output] = {}
    while len(found) < len(order):
        start = len(found)
        batch = order[start : start + max(1, tokens_at_once // length(inputs[order[start]]))]
        try:
            with torch.no_grad():
                found.update(zip(batch, work([inputs[index] for index in batch]), strict=True))
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise
            tokens_at_once = len(batch) * length(inputs[batch[0]]) // 2
        report(len(found) / len(order))
    return [found[index] for index in range(len(inputs))]


def finite(tensor: Any) -> Any:
    if not tensor.isfinite().all():
        raise Refusal("not-finite")
    return tensor


def log_probs(network: Network, examples: list[Json]) -> list[list[float]]:
    logits, targets = network.logits(examples)
    parts = zip(logits.split(ROWS_AT_ONCE), targets.split(ROWS_AT_ONCE), strict=True)
    found = [part.float().log_softmax(-1).gather(1, ids[:, None])[:, 0] for part, ids in parts]
    counts = [len(example["positions"]) for example in examples]
    return [values.tolist() for values in finite(torch.cat(found)).split(counts)]


def rows(read: Callable[[list[list[int]]], Any], texts: list[list[int]]) -> list[list[float]]:
    found: list[list[float]] = finite(read(texts)).tolist()
    return found


def generate(
    network: Network, requests: list[Json], decoding: Json, stops: list[int]
) -> list[Json]:
    ids, mask = network.padded([request["prompt"] for request in requests], left=True)
    positions, cache = (mask.cumsum(1) - 1).clamp(min=0), None
    # Each request has its own stream, so that its reply does not depend on the others.
    streams = [random.Random(request["seed"]) for request in requests]
    completions: list[Json] = [{"tokens": [], "stopped": False} for _ in requests]
    for _ in range(decoding["max_new_tokens"]):
        with network.head_only_at((slice(None), -1)):
            output = network.forward(
                input_ids=ids,
                attention_mask=mask,
                position_ids=positions,
                past_key_values=cache,
                use_cache=True,
            )
        draws = [stream.random() for stream in streams]
        chosen = choose(finite(output.logits[0].float()), decoding, draws)
        for completion, token in zip(completions, chosen.tolist(), strict=True):
            completion["stopped"] |= token in stops
            if not completion["stopped"]:
                completion["tokens"].append(token)
        if all(completion["stopped"] for completion in completions):
            break
        ids, positions, cache = chosen[:, None], positions[:, -1:] + 1, output.past_key_values
        mask = torch.cat([mask, torch.ones_like(ids)], dim=1)
    return completions


def choose(logits: Any, decoding: Json, draws: list[float]) -> Any:
    if decoding["temperature"] == 0:
        return logits.argmax(-1)
    ranked, tokens = logits.sort(descending=True)
    chances = (ranked[:, : decoding["top_k"] or None] / decoding["temperature"]).softmax(-1)
    kept = chances.cumsum(-1) - chances < decoding["top_p"]
    kept[:, 0] = True
    sums = (chances * kept).cumsum(-1)
    thresholds = torch.tensor(draws, device=logits.device)[:, None] * sums[:, -1:]
    return tokens.gather(1, (sums < thresholds).sum(-1, keepdim=True))[:, 0]
