"""The training loop, on one device or sharded over several."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from peft import get_peft_model_state_dict
from safetensors.torch import save_file
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor

from . import losses
from .network import ADAPTER_FILE, Network, Setup, place
from .protocol import Json, Refusal, Report


@dataclass(frozen=True)
class Job:
    loss: str
    # Files: one with each step's rows on a line, and one with a list of the steps' learning rates.
    steps: str
    rates: str
    optimizer: Json
    # The most rows in one pass.
    batch: int
    scale: float
    gradient_checkpointing: bool
    # The untrained model, which teaches in distillation.
    base: str
    out: str


def train(setup: Setup, job: Job, report: Report) -> list[float]:
    network, settings = Network(setup, trains_all=setup.adapter is None), job.optimizer
    if job.gradient_checkpointing:
        recompute_activations(network.model)
    put_in_place(network)
    loss, trained = (
        loss_of(network, job),
        [p for p in network.model.parameters() if p.requires_grad],
    )
    groups = [
        {"params": [p for p in trained if p.ndim > 1], "weight_decay": settings["weight_decay"]},
        {"params": [p for p in trained if p.ndim < 2], "weight_decay": 0.0},
    ]
    betas = (settings["beta1"], settings["beta2"])
    adamw = torch.optim.AdamW(groups, betas=betas, eps=settings["epsilon"])
    log: list[float] = []
    rates = json.loads(Path(job.rates).read_text())
    for step, rate in zip(steps(job), rates, strict=True):
        total = torch.zeros((), device=network.device)
        for term, value in loss(step):
            # Sharding averages the ranks' gradients, and we want their sum.
            (term * place().num_processes).backward()
            total += value
        if place().num_processes > 1:
            torch.distributed.all_reduce(total)
        norm = whole(torch.nn.utils.clip_grad_norm_(trained, settings["clip"] or math.inf))
        if not (total.isfinite() and norm.isfinite()):
            raise Refusal("diverged", len(log) + 1)
        for group in adamw.param_groups:
            group["lr"] = rate
        adamw.step()
        adamw.zero_grad()
        log.append(total.item())
        report(len(log) / len(rates))
    save(network, Path(job.out))
    return log


def steps(job: Job) -> Iterator[list[Json]]:
    with open(job.steps) as lines:
        yield from map(json.loads, lines)


def loss_of(network: Network, job: Job) -> losses.Loss:
    if job.loss == "contrastive":
        return losses.contrastive(network, job.scale)
    if job.loss == "cross-entropy":
        return losses.cross_entropy(network, job.batch)
    if job.loss == "classification":
        return losses.classification(network, job.batch)
    teacher = network
    if network.setup.adapter is None:
        teacher = Network(replace(network.setup, weights=job.base))
        teacher.model.to(teacher.device)
    return losses.distillation(network, teacher, job.batch)


def recompute_activations(model: Any) -> None:
    model.gradient_checkpointing_enable({"use_reentrant": False})
    # Only in training mode do they recompute. Their children stay as they are, without dropout.
    for module in model.modules():
        if getattr(module, "gradient_checkpointing", False):
            module.training = True


def put_in_place(network: Network) -> None:
    model, ranks = network.model, place().num_processes
    if ranks == 1:
        model.to(network.device)
        return
    mesh = init_device_mesh(network.device.type, (ranks,))
    lists = [module for module in model.modules() if isinstance(module, torch.nn.ModuleList)]
    for layer in max(lists, key=lambda layers: sum(p.numel() for p in layers.parameters())):
        fully_shard(layer, mesh=mesh)
    fully_shard(model, mesh=mesh)


def whole(tensor: Any) -> Any:
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def save(network: Network, out: Path) -> None:
    model, is_first = network.model, place().is_main_process
    if network.setup.adapter:
        tensors, name, halve = get_peft_model_state_dict(model), ADAPTER_FILE, False
    else:
        # Tied weights are named once.
        named = dict(model.named_parameters()) | dict(model.named_buffers())
        tensors = {key: value for key, value in model.state_dict().items() if key in named}
        name, halve = "model.safetensors", network.setup.bf16
    kept = {}
    for key, shard in tensors.items():
        tensor = whole(shard).detach()
        if is_first:
            tensor = tensor.bfloat16() if halve and tensor.is_floating_point() else tensor
            kept[key] = tensor.cpu().contiguous()
    if is_first:
        save_file(kept, out / name, {"format": "pt"})
