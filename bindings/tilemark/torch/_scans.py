"""Scans that autograd can follow. The gradient of each is a scan from the other end, which it can follow too."""

from __future__ import annotations

from typing import Any

import torch

from .. import _functions


def cumsum(x: torch.Tensor, dim: int = -1, reverse: bool = False) -> torch.Tensor:
    """`torch.cumsum`, from the end if `reverse`."""
    return Sum.apply(x, dim, reverse) if needs_gradient(x) else _functions.scan(x, "sum", dim, reverse)


def logcumsumexp(x: torch.Tensor, dim: int = -1, reverse: bool = False) -> torch.Tensor:
    """`torch.logcumsumexp`, from the end if `reverse`."""
    return LogSumExp.apply(x, dim, reverse) if needs_gradient(x) else _functions.scan(x, "logsumexp", dim, reverse)


def linear_scan(gates: torch.Tensor, x: torch.Tensor, dim: int = -1, reverse: bool = False) -> torch.Tensor:
    """`h[t] = gates[t] * h[t - 1] + x[t]`, as `tilemark.linear_scan` has it."""
    if needs_gradient(gates) or needs_gradient(x):
        return Recurrence.apply(gates, x, dim, reverse)
    return _functions.linear_scan(gates, x, dim, reverse)


def needs_gradient(x: torch.Tensor) -> bool:
    return isinstance(x, torch.Tensor) and x.requires_grad and torch.is_grad_enabled()


def previous(x: torch.Tensor, dim: int, reverse: bool) -> torch.Tensor:
    """At each step, the element of the step before. The first gets the last."""
    return x.roll(-1 if reverse else 1, dim) if x.dim() else x


class Sum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, dim: int, reverse: bool) -> torch.Tensor:
        context.along = dim, reverse
        return _functions.scan(x, "sum", dim, reverse)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        dim, reverse = context.along
        return cumsum(gradient, dim, not reverse), None, None


class LogSumExp(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, dim: int, reverse: bool) -> torch.Tensor:
        y = _functions.scan(x, "logsumexp", dim, reverse)
        context.along = dim, reverse
        context.save_for_backward(x, y)
        return y

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        (x, y), (dim, reverse) = context.saved_tensors, context.along
        if x.element_size() < 4:
            # The exponential would magnify the rounding of a half type.
            x, gradient = x.float(), gradient.float()
            y = logcumsumexp(x, dim, reverse)
        # A leading -inf gets a gradient of zero, and not NaN. Nor does a later inf reach back.
        y = y.clamp(torch.finfo(y.dtype).min, torch.finfo(y.dtype).max)
        # Each sum of gradient[j] * exp(y[i] - y[j]) over the later j follows from the next, by a gate of at most 1.
        gates = (y - previous(y, dim, not reverse)).clamp(max=1).exp()
        return (x - y).exp() * linear_scan(gates, gradient, dim, not reverse), None, None


class Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, gates: torch.Tensor, x: torch.Tensor, dim: int, reverse: bool) -> torch.Tensor:
        states = _functions.linear_scan(gates, x, dim, reverse)
        context.along = dim, reverse
        context.save_for_backward(gates, states)
        return states

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, torch.Tensor, None, None]:
        (gates, states), (dim, reverse) = context.saved_tensors, context.along
        of_x = linear_scan(previous(gates.expand_as(states), dim, not reverse), gradient, dim, not reverse)
        if not context.needs_input_grad[0] or not states.dim() or not states.numel():
            return torch.zeros_like(gates) if context.needs_input_grad[0] else None, of_x, None, None
        before = previous(states, dim, reverse)
        # The first gate is never used.
        before.select(dim, -1 if reverse else 0).zero_()
        return (of_x * before).sum_to_size(gates.shape), of_x, None, None
