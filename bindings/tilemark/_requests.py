"""The arguments that the functions and `Device` share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Union

from ._native import Request

Coefficients = Union[str, Sequence[float], Sequence[Sequence[float]]]

WITH_INDICES = ("max", "min", "cummax", "cummin")


def scan_request(op: str, dim: int, reverse: bool, indices: bool) -> Request:
    request = Request.scan(op, dim, bool(reverse))
    if indices and op.strip().lower() not in WITH_INDICES:
        raise ValueError(f"only max and min have indices, and op is {op!r}")
    return request


def newton_schulz_request(steps: int, coefficients: Coefficients, eps: float, dtype: str | None = None) -> Request:
    return Request.newton_schulz(steps, as_text(coefficients), eps, dtype)


def as_text(coefficients: Coefficients) -> str:
    if isinstance(coefficients, str):
        return coefficients
    try:
        triples: Sequence[Any] = coefficients if hasattr(coefficients[0], "__len__") else [coefficients]
        return ";".join(",".join(repr(float(value)) for value in triple) for triple in triples)
    except (TypeError, ValueError, LookupError):
        raise ValueError(f"coefficients is {coefficients!r}; use a name, a triple, or a triple for each step") from None
