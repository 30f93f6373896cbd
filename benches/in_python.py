#!/usr/bin/env python3
"""Times the Python package beside PyTorch in one process, so that their threads compete, and prints the ratios.

Needs `pip install .`, NumPy and PyTorch. The two take turns, and each allocates its result. In a turn of one call,
PyTorch's threads are still spinning when ours start. A ratio is PyTorch's median time over ours.
"""

import copy
import statistics
import time
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

import tilemark
import tilemark.torch

Work = Callable[[], object]
SECONDS = 2.0


def compare(name: str, ours: Work, theirs: Work, calls: int = 1, before: Work = lambda: None) -> None:
    times: list[list[float]] = [[], []]
    end = time.perf_counter() + SECONDS
    while time.perf_counter() < end or len(times[0]) < 15:
        for work, own in zip((ours, theirs), times, strict=True):
            before()
            own += timeit.repeat(work, number=1, repeat=calls)
    our_time, their_time = (1e3 * statistics.median(own) for own in times)
    print(f"| {name} | {calls} | {our_time:.3g} | {their_time:.3g} | {their_time / our_time:.2f} |", flush=True)


def compare_muon(width: int) -> None:
    """A whole step on the matrices of four layers, just after their backward pass."""
    layer = torch.nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0.0)
    model, x = torch.nn.Sequential(*(copy.deepcopy(layer) for _ in range(4))), torch.randn(32, 4, width)
    matrices = [parameter for parameter in model.parameters() if parameter.dim() == 2]

    def backward() -> None:
        model.zero_grad()
        (model(x) * x).sum().backward()

    ours, theirs = tilemark.torch.Muon(matrices), torch.optim.Muon(matrices)
    compare(f"Muon's step, 4 layers of width {width}", ours.step, theirs.step, before=backward)


def main() -> None:
    print("| case | calls in a turn | tilemark, ms | PyTorch, ms | ratio |\n|---|--:|--:|--:|--:|")
    x = torch.randn(256, 4096)
    for name in ("cumsum", "logcumsumexp"):
        ours, theirs = (partial(getattr(module, name), x, -1) for module in (tilemark.torch, torch))
        for calls in (1, 20):
            compare(f"{name} of 256x4096", ours, theirs, calls)
    for width in (128, 256, 512):
        compare_muon(width)

    print("\n| call on 4x4 | NumPy array, µs | PyTorch tensor, µs |\n|---|--:|--:|")
    tiny = [np.ones((4, 4), np.float32), torch.ones(4, 4)]
    for name, operands in [("scan", 1), ("linear_scan", 2), ("matmul", 2)]:
        function = getattr(tilemark, name)
        runs = [timeit.repeat(partial(function, *[array] * operands), number=1000, repeat=31) for array in tiny]
        print(f"| {name} | {' | '.join(f'{1e3 * statistics.median(own):.1f}' for own in runs)} |")


if __name__ == "__main__":
    main()
