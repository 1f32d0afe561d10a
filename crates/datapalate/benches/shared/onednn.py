"""Gives the peers PyTorch's quicker f32 product.

Linear layers use MKL, which on some AMD processors has half the speed of oneDNN, the other library
in PyTorch. A ratio against that would measure the processor's maker.
"""

import timeit
from collections.abc import Callable
from typing import Any

import torch

# Where the two are about as quick, noise should not choose.
WORTHWHILE = 1.25


def product(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
    return torch.ops.mkldnn._linear_pointwise(x.contiguous(), weight, bias, "none", [], "")


class Linear(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(tape: Any, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> Any:
        tape.save_for_backward(x if weight.requires_grad else None, weight)
        return product(x, weight, bias)

    @staticmethod
    def backward(tape: Any, d: torch.Tensor) -> tuple[Any, Any, Any]:
        (x, weight), rows = tape.saved_tensors, d.flatten(0, -2)
        to_x, to_weight, to_bias = tape.needs_input_grad
        return (
            product(d, weight.t()) if to_x else None,
            product(rows.t(), x.flatten(0, -2).t()) if to_weight else None,
            rows.sum(0) if to_bias else None,
        )


def linear(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
    return Linear.apply(x, weight, bias)


def seconds(multiply: Callable[..., Any]) -> float:
    x, weight = torch.ones(1024, 576), torch.ones(3072, 576)
    return min(timeit.repeat(lambda: multiply(x, weight), number=1, repeat=20))


def use_if_quicker() -> None:
    stock = torch.nn.functional.linear
    if torch.backends.mkldnn.is_available() and WORTHWHILE * seconds(product) < seconds(stock):
        torch.nn.functional.linear = linear
