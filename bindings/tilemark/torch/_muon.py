"""The Muon optimiser."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from .. import _native
from .._memory import Results, library_of
from .._requests import newton_schulz_request

WORKING_TYPES = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16", torch.float64: "f64"}
# The updates of one batch are held together, so this bounds a step's memory.
MOST_ELEMENTS = 1 << 24
MOST_MATRICES = 256


class Muon(torch.optim.Optimizer):
    """`torch.optim.Muon` for CPU parameters, with the same arguments and the same state dictionary.

    A parameter is a matrix, or a stack of experts' matrices, each of which is orthogonalised by itself. `dtype` is
    the type to work in. The default is bfloat16 on a CPU that multiplies it faster, and otherwise float32.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float | torch.Tensor = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.7750, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
        *,
        dtype: torch.dtype | None = None,
    ) -> None:
        if dtype is not None and dtype not in WORKING_TYPES:
            raise ValueError(f"dtype is {dtype}; use one of {', '.join(map(str, WORKING_TYPES))}")
        # It is no part of a group, so that a state dictionary suits any machine, and PyTorch's own Muon.
        self.dtype = dtype
        defaults = dict(lr=lr, weight_decay=weight_decay, momentum=momentum, nesterov=nesterov)
        iteration = dict(ns_coefficients=ns_coefficients, eps=eps, ns_steps=ns_steps, adjust_lr_fn=adjust_lr_fn)
        super().__init__(params, {**defaults, **iteration})

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "dtype": self.dtype}

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        # It stays out if it is refused.
        group = self.param_groups.pop()
        check_group(group)
        self.param_groups.append(group)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        # Nothing changes unless every group can take its step.
        for group in self.param_groups:
            check_group(group)
        dtype = WORKING_TYPES[self.dtype] if self.dtype else "bf16" if _native.has_fast_bf16() else "f32"
        with torch.no_grad():
            for group in self.param_groups:
                request = request_of(group, dtype)
                for batch in batches(group["params"]):
                    updates = orthogonalised(request, [self._direction(group, parameter) for parameter in batch])
                    rate = float(group["lr"])
                    for parameter, update in zip(batch, updates):
                        parameter.mul_(1 - rate * group["weight_decay"])
                        parameter.add_(update, alpha=-rate * scale_of(group["adjust_lr_fn"], *parameter.shape[-2:]))
        return loss

    def _direction(self, group: dict[str, Any], parameter: torch.Tensor) -> torch.Tensor:
        gradient, state = parameter.grad, self.state[parameter]
        if "momentum_buffer" not in state:
            state["momentum_buffer"] = torch.zeros_like(gradient)
        average = state["momentum_buffer"].lerp_(gradient, 1 - group["momentum"])
        return gradient.lerp(average, group["momentum"]) if group["nesterov"] else average


def request_of(group: dict[str, Any], dtype: str) -> _native.Request:
    # PyTorch takes an epsilon of zero too.
    eps = group["eps"] or torch.finfo(torch.float32).tiny
    return newton_schulz_request(group["ns_steps"], group["ns_coefficients"], eps, dtype)


def check_group(group: dict[str, Any]) -> None:
    for name in ("lr", "weight_decay", "momentum", "ns_steps"):
        if not 0 <= float(group[name]) < math.inf:
            raise ValueError(f"{name} is {group[name]}; use a finite number of 0 or more")
    scale_of(group["adjust_lr_fn"], 1, 1)
    orthogonalised(
        request_of(group, "f32"),
        [torch.empty(0, 0, device="cpu")],
    )
    for parameter in group["params"]:
        if parameter.dim() not in (2, 3):
            cure = "give it to another optimiser, or flatten it"
            raise ValueError(f"Muon takes matrices and stacks of them, not the shape {tuple(parameter.shape)}; {cure}")
        if not parameter.is_cpu:
            raise ValueError(
                f"a parameter is on {parameter.device}, and this Muon runs on the CPU; use torch.optim.Muon"
            )
        if parameter.dtype not in WORKING_TYPES or parameter.grad is not None and parameter.grad.is_sparse:
            raise ValueError("Muon takes real parameters with dense gradients; give the others to another optimiser")


def scale_of(adjustment: str | None, rows: int, cols: int) -> float:
    """The factor by which a matrix's shape changes the learning rate."""
    if adjustment in (None, "original"):
        return math.sqrt(max(1, rows / max(cols, 1)))
    if adjustment == "match_rms_adamw":
        return 0.2 * math.sqrt(max(rows, cols))
    raise ValueError(f"adjust_lr_fn is {adjustment!r}; use None, 'original' or 'match_rms_adamw'")


def batches(parameters: list[torch.Tensor]) -> Iterator[list[torch.Tensor]]:
    """Those that have gradients, by shape and type."""
    alike = defaultdict(list)
    for parameter in parameters:
        if parameter.grad is not None:
            alike[parameter.shape, parameter.grad.dtype].append(parameter)
    for own in alike.values():
        size = min(max(MOST_ELEMENTS // max(own[0].numel(), 1), 1), MOST_MATRICES)
        yield from (own[first : first + size] for first in range(0, len(own), size))


def orthogonalised(request: _native.Request, directions: list[torch.Tensor]) -> list[torch.Tensor]:
    library = library_of(directions[0], "a gradient")
    held = [library.describe(direction, "a gradient") for direction in directions]
    results = Results(library, None)
    _native.run(request, [described for described, _ in held], results.place, 2 * len(held))
    # Each is followed by its norms.
    return results.finish()[::2]
