"""Each loss yields this rank's terms of a step, which sum over all ranks to the step's loss.

Sharded weights are gathered in every pass, so all ranks must make equally many. One that has run
out of rows makes a pass that counts for nothing.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from peft.helpers import rescale_adapter_scale
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from .network import Network, place
from .protocol import Json

# A term to differentiate, and what it adds to the loss that is reported.
Terms = Iterator[tuple[Any, Any]]
Loss = Callable[[list[Json]], Terms]

# Logits become f32 this many rows at a time.
ROWS_AT_ONCE = 1024


def shares(step: list[Json], most: int) -> Iterator[tuple[list[Json], float]]:
    """This rank's batches of at most `most` rows, each with a weight of 1, or 0 for a filler."""
    rank, ranks = place().process_index, place().num_processes
    for start in range(0, len(step), most * ranks):
        of_rank = step[start : start + most * ranks][rank::ranks]
        yield (of_rank, 1.0) if of_rank else (step[:1], 0.0)


def summed(losses: Callable[..., Any], *tensors: Any) -> Any:
    parts = zip(*(tensor.split(ROWS_AT_ONCE) for tensor in tensors), strict=True)
    return sum(checkpoint(losses, *part, use_reentrant=False).sum() for part in parts)


def cross_entropy(network: Network, batch: int) -> Loss:
    def of_tokens(logits: Any, targets: Any) -> Any:
        return functional.cross_entropy(logits.float(), targets, reduction="none")

    def terms(step: list[Json]) -> Terms:
        count = sum(len(example["positions"]) for example in step)
        for examples, weight in shares(step, batch):
            term = summed(of_tokens, *network.logits(examples)) * (weight / count)
            yield term, term.detach()

    return terms


def classification(network: Network, batch: int) -> Loss:
    def terms(step: list[Json]) -> Terms:
        for rows, weight in shares(step, batch):
            logits = network.class_logits([row["tokens"] for row in rows])
            classes = torch.tensor([row["class"] for row in rows], device=logits.device)
            term = functional.cross_entropy(logits, classes, reduction="sum") * (weight / len(step))
            yield term, term.detach()

    return terms


def distillation(network: Network, teacher: Network, batch: int) -> Loss:
    """Under LoRA the teacher is the same network, with its adapter scaled to nothing."""

    def as_base() -> AbstractContextManager[Any]:
        return rescale_adapter_scale(network.model, 0.0) if teacher is network else nullcontext()

    def of_tokens(student: Any, taught: Any, weights: Any) -> Any:
        q, p = student.float().log_softmax(-1), taught.float().log_softmax(-1)
        return (p.exp() * (p - q)).sum(-1) * weights

    def terms(step: list[Json]) -> Terms:
        for lessons, weight in shares(step, batch):
            with torch.no_grad(), as_base():
                taught, _ = teacher.logits([lesson["teacher"] for lesson in lessons])
            student, _ = network.logits([lesson["student"] for lesson in lessons])
            counts = [len(lesson["student"]["positions"]) for lesson in lessons]
            weights = [weight / (count * len(step)) for count in counts for _ in range(count)]
            term = summed(of_tokens, student, taught, torch.tensor(weights, device=student.device))
            yield term, term.detach()

    return terms


def contrastive(network: Network, scale: float) -> Loss:
    def everyones(texts: Sequence[list[int]]) -> Any:
        """The vectors of all texts. Only this rank's share of them has gradients."""
        rank, ranks = place().process_index, place().num_processes
        of_rank = texts[rank::ranks]
        vectors = network.vectors(of_rank or texts[:1])[: len(of_rank)]
        whole = vectors.new_zeros(len(texts), vectors.shape[1])
        if ranks > 1:
            whole[rank::ranks] = vectors.detach()
            torch.distributed.all_reduce(whole)
        whole[rank::ranks] = vectors
        return whole

    def terms(step: list[Json]) -> Terms:
        documents = [row["positive"] for row in step]
        documents += [negative for row in step for negative in row["negatives"]]
        scores = scale * everyones([row["query"] for row in step]) @ everyones(documents).T
        numbers: dict[tuple[int, ...], int] = {}
        texts = [numbers.setdefault(tuple(text), len(numbers)) for text in documents]
        same = torch.tensor(texts[: len(step)])[:, None] == torch.tensor(texts)
        copies = same & ~torch.eye(len(step), len(documents), dtype=torch.bool)
        scores = scores.masked_fill(copies.to(scores.device), -torch.inf)
        loss = functional.cross_entropy(scores, torch.arange(len(step), device=scores.device))
        yield loss, loss.detach() / place().num_processes

    return terms
