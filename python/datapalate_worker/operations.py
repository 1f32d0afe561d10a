"""What may be asked of a worker. It outlives a trial, since starting one takes many seconds."""

import gc
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from transformers.utils import logging

from . import inference, training
from .network import Network, Setup, linear_layers, place
from .protocol import Json, Report


class Operations:
    network: Network

    def __init__(self, report: Report) -> None:
        logging.disable_progress_bar()
        self.report = report

    def device(self) -> str:
        device = place().device
        return str(torch.cuda.get_device_name(device)) if device.type == "cuda" else "the CPU"

    def linear_layers(self, setup: Json) -> list[Json]:
        return linear_layers(Setup(**setup))

    def train(self, setup: Json, job: Json) -> list[float]:
        losses = training.train(Setup(**setup), training.Job(**job), self.report)
        release_memory()
        return losses

    def merge(self, setup: Json, out: str) -> None:
        merged(setup).model.save_pretrained(out)

    def open(self, setup: Json) -> None:
        # Merging saves time, but in bf16 it would round the adapter's smaller changes away.
        self.network = Network(Setup(**setup)) if setup["bf16"] else merged(setup)
        self.network.model.to(self.network.device)

    def close(self) -> None:
        del self.network
        release_memory()

    def log_probs(self, examples: list[Json]) -> list[list[float]]:
        work = partial(inference.log_probs, self.network)
        return self.in_batches(examples, lambda example: len(example["tokens"]), work)

    def embed(self, texts: list[list[int]]) -> list[list[float]]:
        return self.rows(self.network.vectors, texts)

    def classify(self, texts: list[list[int]]) -> list[list[float]]:
        return self.rows(lambda part: self.network.class_logits(part).log_softmax(-1), texts)

    def head_inputs(self, texts: list[list[int]]) -> Json:
        states = self.rows(self.network.head_inputs, texts)
        return {"states": states, "has_bias": self.network.head.bias is not None}

    def rows(
        self, read: Callable[[list[list[int]]], Any], texts: list[list[int]]
    ) -> list[list[float]]:
        return self.in_batches(texts, len, partial(inference.rows, read))

    def generate(self, requests: list[Json], decoding: Json, stops: list[int]) -> list[Json]:
        work = partial(inference.generate, self.network, decoding=decoding, stops=stops)
        most: int = decoding["max_new_tokens"]
        return self.in_batches(requests, lambda asked: len(asked["prompt"]) + most, work)

    def in_batches(
        self,
        inputs: list[inference.Input],
        length: Callable[[inference.Input], int],
        work: Callable[[list[inference.Input]], list[inference.Output]],
    ) -> list[inference.Output]:
        room = self.network.tokens_at_once()
        return inference.in_batches(inputs, length, work, self.report, room)


def merged(setup: Json) -> Network:
    network = Network(Setup(**setup))
    if network.setup.adapter:
        network.model = network.model.merge_and_unload()
    return network


def release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()
