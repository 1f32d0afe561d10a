"""Prints the floating-point operations a second of PyTorch's best product in each precision."""

import json
import sys
import timeit
from functools import partial
from pathlib import Path

import onednn
import torch

SHAPES = [(512, 576, 1536), (1024, 576, 3072), (1024, 1024, 1024)]
SECONDS_EACH = 1.0


def flops(dtype: torch.dtype, rows: int, depth: int, cols: int) -> float:
    x, weight = torch.rand(rows, depth).to(dtype), torch.rand(cols, depth).to(dtype)
    libraries = [torch.nn.functional.linear]
    if dtype == torch.float32 and torch.backends.mkldnn.is_available():
        libraries.append(onednn.product)
    timings: list[float] = []
    while sum(timings) < SECONDS_EACH:
        timings += [timeit.timeit(partial(each, x, weight), number=1) for each in libraries]
    return 2 * rows * depth * cols / min(timings)


if __name__ == "__main__":
    torch.set_num_threads(json.loads(Path(sys.argv[1]).read_text(encoding="utf-8")))
    types = {"f32": torch.float32, "bf16": torch.bfloat16}
    best = {name: max(flops(dtype, *shape) for shape in SHAPES) for name, dtype in types.items()}
    json.dump(best, sys.stdout)
