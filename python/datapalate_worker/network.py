"""A loaded model, and its forward passes over lists of token ids."""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from peft import PeftModel, get_peft_model_state_dict
from safetensors import safe_open
from safetensors.torch import load_file
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
)

from .protocol import Json, Refusal

ADAPTER_FILE = "adapter_model.safetensors"
# Keeps most of a state where tanh is nearly straight.
HEAD_GAIN = 0.5
CPU_TOKENS_AT_ONCE = 16384


@dataclass(frozen=True)
class Setup:
    weights: str
    adapter: str | None
    # "mean" or "cls" for an encoder, and none for a decoder.
    pooling: str | None
    bf16: bool
    trust_remote_code: bool
    # How many a classifier has, and a file with the first values of its head.
    classes: int | None = None
    head: str | None = None

    @property
    def loader(self) -> Any:
        if self.classes:
            return AutoModelForSequenceClassification
        return AutoModel if self.pooling else AutoModelForCausalLM


@cache
def place() -> PartialState:
    gpus, ranks = torch.cuda.device_count(), int(os.environ.get("WORLD_SIZE", 1))
    is_usable = torch.cuda.is_available()
    # A large model would crawl on the CPU until its job timed out.
    if os.environ.get("CUDA_VISIBLE_DEVICES", "") not in ("", "-1") and not is_usable:
        fault = "GPUs are allotted, but PyTorch cannot use them"
        raise Refusal("gpu", f"{fault}. Check the driver, or empty CUDA_VISIBLE_DEVICES")
    if "DATAPALATE_NEEDS_GPU" in os.environ and not is_usable:
        fault = "this recipe needs a GPU, and PyTorch finds none"
        remedy = "Use a machine with one or --executor slurm, or accept the wait with --device cpu"
        raise Refusal("gpu", f"{fault}. {remedy}")
    if is_usable and gpus < ranks:
        raise Refusal("gpu", f"{ranks} processes have {gpus} GPUs. Lower --processes")
    return PartialState(cpu=not is_usable)


def linear_layers(setup: Setup) -> list[Json]:
    """By the names that PEFT will see. No weight is read."""
    trust = {"trust_remote_code": setup.trust_remote_code}
    with torch.device("meta"):
        model = setup.loader.from_config(
            AutoConfig.from_pretrained(setup.weights, **trust), **trust
        )
    return [
        {"path": path, "inputs": layer.in_features, "outputs": layer.out_features}
        for path, layer in model.named_modules()
        if isinstance(layer, torch.nn.Linear)
    ]


class Network:
    def __init__(self, setup: Setup, trains_all: bool = False) -> None:
        """The weights stay on the CPU, so that they can be sharded before they are moved."""
        self.setup, self.device = setup, place().device
        torch.manual_seed(0)
        # Most of an update would be rounded away in bf16.
        dtype = torch.bfloat16 if setup.bf16 and not trains_all else torch.float32
        options = {}
        if setup.classes:
            options = {"num_labels": setup.classes, "ignore_mismatched_sizes": True}
        self.model, found = setup.loader.from_pretrained(
            setup.weights,
            dtype=dtype,
            trust_remote_code=setup.trust_remote_code,
            output_loading_info=True,
            **options,
        )
        # transformers fills these in at random, which only a pooler or a new head can bear.
        fresh = {*found["missing_keys"], *(key for key, *_ in found["mismatched_keys"])}
        body = f"{self.model.base_model_prefix}." if setup.classes else ""
        if missing := sorted(key for key in fresh if key.startswith(body) and "pooler" not in key):
            raise Refusal("invalid", f"{setup.weights} lacks the tensor {missing[0]}")
        if setup.classes:
            self.start_head(fresh)
        self.vocabulary = self.model.get_input_embeddings().num_embeddings
        self.sizes = self.model.config.get_text_config()
        self.positions = getattr(self.sizes, "max_position_embeddings", None)
        if setup.adapter:
            self.adapt(setup.adapter)
        # Turns dropout off, in training too.
        self.model.eval()

    def tokens_at_once(self) -> int:
        """About how many tokens, padding included, fill half of a GPU's free memory in inference."""
        if self.device.type != "cuda":
            return CPU_TOKENS_AT_ONCE
        free, _ = torch.cuda.mem_get_info(self.device)
        free += torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        layers = getattr(self.sizes, "num_hidden_layers", 1)
        # Each layer's keys and values, and one layer's activations.
        numbers = self.model.get_input_embeddings().embedding_dim * (2 * layers + 24)
        return max(CPU_TOKENS_AT_ONCE, int(free) // 2 // (numbers * (2 if self.setup.bf16 else 4)))

    def start_head(self, fresh: set[str]) -> None:
        """New layers under the head pass their input on, so that the head sees the model's own."""
        layers = {n: m for n, m in self.model.named_modules() if isinstance(m, torch.nn.Linear)}
        *below, (_, self.head) = layers.items()
        for name, layer in below:
            if f"{name}.weight" in fresh:
                torch.nn.init.eye_(layer.weight).data.mul_(HEAD_GAIN)
        self.head.float()
        if self.setup.head:
            self.head.load_state_dict(load_file(self.setup.head))

    def adapt(self, folder: str) -> None:
        self.model = PeftModel.from_pretrained(
            self.model, folder, is_trainable=True, torch_device="cpu"
        )
        with safe_open(Path(folder, ADAPTER_FILE), "pt") as saved:
            unmatched = set(saved.keys()) ^ set(get_peft_model_state_dict(self.model))
        if unmatched:
            raise Refusal("invalid", f"the adapter does not fit the model at {min(unmatched)}")

    def padded(self, texts: Sequence[Sequence[int]], left: bool = False) -> tuple[Any, Any]:
        """The ids, and which of them are not padding."""
        longest, highest = max(map(len, texts)), max(map(max, texts))
        if self.positions and longest > self.positions:
            fault = f"a sequence has {longest} tokens, but the model takes {self.positions}"
            raise Refusal("invalid", f"{fault}. Lower the recipe's max_tokens")
        if highest >= self.vocabulary:
            fault = f"token {highest} is outside the model's vocabulary of {self.vocabulary}"
            raise Refusal("invalid", f"{fault}: its tokenizer does not match it")
        rows = [torch.tensor(text) for text in texts]
        ids = torch.nn.utils.rnn.pad_sequence(rows, True, -1, "left" if left else "right")
        return ids.clamp(min=0).to(self.device), (ids >= 0).long().to(self.device)

    def forward(self, **inputs: Any) -> Any:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.setup.bf16):
            return self.model(**inputs)

    @contextmanager
    def head_only_at(self, chosen: Any) -> Iterator[None]:
        """Logits for every position of a long sequence would not fit in memory."""
        head = self.model.get_output_embeddings()
        calls: list[None] = []

        def select(_: Any, inputs: Any) -> Any:
            calls.append(None)
            return (inputs[0][chosen][None],)

        with head.register_forward_pre_hook(select):
            yield
        if not calls:
            raise Refusal("invalid", "the model does not call its output layer as a module")

    def logits(self, examples: Sequence[Json]) -> tuple[Any, Any]:
        """The logits that predict each target of the examples, in order, and those targets."""
        ids, _ = self.padded([example["tokens"] for example in examples])
        places = [(row, at) for row, example in enumerate(examples) for at in example["positions"]]
        rows, columns = torch.tensor(places, device=self.device).T
        # A causal model never looks at padding on the right, so it needs no mask.
        with self.head_only_at((rows, columns)):
            logits = self.forward(input_ids=ids, use_cache=False).logits[0]
        return logits, ids[rows, columns + 1]

    def vectors(self, texts: Sequence[Sequence[int]]) -> Any:
        ids, mask = self.padded(texts)
        if self.setup.pooling:
            states = self.forward(input_ids=ids, attention_mask=mask).last_hidden_state
        else:
            with self.head_only_at((slice(None), -1)):
                output = self.forward(input_ids=ids, use_cache=False, output_hidden_states=True)
            states = output.hidden_states[-1]
        states = states.float()
        pooled = states[:, 0] if self.setup.pooling == "cls" else (states * mask[..., None]).sum(1)
        return torch.nn.functional.normalize(pooled, dim=-1)

    def class_logits(self, texts: Sequence[Sequence[int]]) -> Any:
        ids, mask = self.padded(texts)
        config, inputs = self.model.config.get_text_config(), {}
        if not self.setup.pooling:
            # A decoder reads the last token that is not padding, so no text may end in that.
            ends = {text[-1] for text in texts}
            config.pad_token_id = next(token for token in itertools.count() if token not in ends)
            ids, inputs = ids.where(mask.bool(), config.pad_token_id), {"use_cache": False}
        elif getattr(config, "type_vocab_size", 0) > 1:
            # A text ends in the separator, and a pair's second follows the first of those.
            is_separator = ids == torch.tensor([text[-1:] for text in texts], device=self.device)
            inputs = {"token_type_ids": (is_separator.cumsum(1) > is_separator.long()).long()}
        return self.forward(input_ids=ids, attention_mask=mask, **inputs).logits.float()

    def head_inputs(self, texts: Sequence[Sequence[int]]) -> Any:
        seen: list[Any] = []
        with self.head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].float())):
            self.class_logits(texts)
        # A decoder's head is given every position.
        ends = (range(len(texts)), [len(text) - 1 for text in texts])
        return seen[0][ends] if seen[0].ndim == 3 else seen[0]
