#!/usr/bin/env python3
"""Trains a small language model on the CPU, with tilemark's scan in its layers and tilemark's Muon.

    python examples/train.py [--steps 100] [--muon tilemark|torch]

The model is a minGRU (Feng and others, arXiv 2410.01201), and its text is the source of Python's `argparse`.
"""

import argparse
import time
from pathlib import Path

import torch
from torch import nn

import tilemark.torch

WIDTH = 128
LAYERS = 2
BATCH = 16
LENGTH = 128
BYTES = 256


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mix = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH))
        self.feed = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        gates, candidates = self.mix(x).chunk(2, -1)
        gates = gates.sigmoid()
        x = x + tilemark.torch.linear_scan(gates, (1 - gates) * candidates, dim=1)
        return x + self.feed(x)


def train(muon: type[torch.optim.Optimizer], steps: int) -> list[float]:
    """The loss at each step."""
    torch.manual_seed(0)
    text = torch.tensor(list(Path(argparse.__file__).read_bytes()))
    blocks = nn.Sequential(*(Block() for _ in range(LAYERS)))
    model = nn.Sequential(nn.Embedding(BYTES, WIDTH), blocks, nn.LayerNorm(WIDTH), nn.Linear(WIDTH, BYTES))
    # Muon is for the matrices of hidden layers, and AdamW takes the rest.
    hidden = [parameter for parameter in blocks.parameters() if parameter.dim() == 2]
    others = [parameter for parameter in model.parameters() if all(parameter is not own for own in hidden)]
    optimisers = [muon(hidden, lr=0.02), torch.optim.AdamW(others, lr=0.003)]

    losses = []
    for _ in range(steps):
        windows = text[torch.randint(len(text) - LENGTH, (BATCH, 1)) + torch.arange(LENGTH + 1)]
        loss = nn.functional.cross_entropy(model(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())
        model.zero_grad()
        loss.backward()
        for optimiser in optimisers:
            optimiser.step()
        losses.append(loss.item())
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--muon", choices=["tilemark", "torch"], default="tilemark")
    arguments = parser.parse_args()
    if arguments.steps < 1:
        parser.error("--steps takes 1 or more")
    started = time.perf_counter()
    losses = train(tilemark.torch.Muon if arguments.muon == "tilemark" else torch.optim.Muon, arguments.steps)
    for step in sorted({*range(0, len(losses), 10), len(losses) - 1}):
        print(f"step {step:3}: loss {losses[step]:.3f}")
    print(f"{time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    main()
