"""The operations on the CPU, in the memory of the caller's arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypeVar, overload

from . import _native
from ._memory import Description, Results, library_of
from ._requests import Coefficients, newton_schulz_request, scan_request

Array = TypeVar("Array")

PRODUCT = _native.Request.matmul(False, False)


def matmul(a: Array, b: Array, out: Array | None = None) -> Array:
    """`a @ b`, with batches and vectors as in NumPy. Half types are summed in f32, and int8 gives int32."""
    library = library_of(a, "a")
    results = Results(library_of(b, "b", library), out)
    # A description is valid only while its array is held.
    (left, a), (right, b) = library.describe(a, "a"), library.describe(b, "b")
    if left[1] in ("i32", "i64"):
        raise TypeError("of whole numbers, only int8 is multiplied; convert a and b to float64")
    is_row, is_column = len(left[2]) == 1, len(right[2]) == 1
    if is_row or is_column:

        def place(shape: list[int], dtype: str) -> int:
            return results.place(shape[:-2] + shape[-2:][is_row : 2 - is_column], dtype)

        _native.run(PRODUCT, [as_matrix(left, 0), as_matrix(right, 1)], place, 1)
    else:
        _native.run(PRODUCT, [left, right], results.place, 1)
    product: Array = results.finish()[0]
    return product


def as_matrix(operand: Description, dim: int) -> Description:
    """Gives a vector a dimension of length 1 at `dim`."""
    address, dtype, shape, strides = operand

    def longer(sizes: Sequence[int]) -> list[int]:
        return [*sizes[:dim], 1, *sizes[dim:]]

    return (address, dtype, longer(shape), strides and longer(strides)) if len(shape) == 1 else operand


@overload
def scan(
    x: Array,
    op: str = ...,
    dim: int = ...,
    reverse: bool = ...,
    out: Array | None = ...,
    *,
    indices: Literal[False] = ...,
) -> Array: ...
@overload
def scan(
    x: Array, op: str = ..., dim: int = ..., reverse: bool = ..., out: Array | None = ..., *, indices: Literal[True]
) -> tuple[Array, Array]: ...
def scan(
    x: Any, op: str = "sum", dim: int = -1, reverse: bool = False, out: Any = None, *, indices: bool = False
) -> Any:
    """The running `sum`, `prod`, `logsumexp`, `max` or `min` along `dim`, from the end if `reverse`.

    Whole numbers give exact int64. With `indices`, max and min return a pair: the values, and where each stands.
    """
    request, library = scan_request(op, dim, reverse, indices), library_of(x, "x")
    results, (described, x) = Results(library, out), library.describe(library.widened(x), "x")
    _native.run(request, [described], results.place, 2 if indices else 1)
    return tuple(results.finish()) if indices else results.finish()[0]


def linear_scan(gates: Array, x: Array, dim: int = -1, reverse: bool = False, out: Array | None = None) -> Array:
    """`h[t] = gates[t] * h[t - 1] + x[t]`, with `h[0] = x[0]`. If `reverse`, it takes `h[t + 1]`.

    The gates are broadcast to the shape of `x`.
    """
    library = library_of(gates, "gates")
    results = Results(library_of(x, "x", library), out)
    (factors, gates), (terms, x) = library.describe(gates, "gates"), library.describe(x, "x")
    if factors[2] != terms[2]:
        try:
            factors, gates = library.describe(library.broadcast(gates, terms[2]), "gates")
        except ValueError:
            raise ValueError(
                f"gates of the shape {tuple(factors[2])} do not broadcast to x's, {tuple(terms[2])}"
            ) from None
    _native.run(scan_request("linear", dim, reverse, False), [terms, factors], results.place, 1)
    states: Array = results.finish()[0]
    return states


def newton_schulz(
    g: Array, steps: int = 5, out: Array | None = None, *, coefficients: Coefficients = "standard", eps: float = 1e-7
) -> Array:
    """Muon's orthogonalisation of a matrix or of a batch, in its own type.

    `coefficients` is "standard", "polar-express", a triple, or a triple for each step. A matrix is first divided by
    the larger of its norm and `eps`.
    """
    request, library = newton_schulz_request(steps, coefficients, eps), library_of(g, "g")
    results, (described, g) = Results(library, out), library.describe(g, "g")
    _native.run(request, [described], results.place, 1)
    orthogonal: Array = results.finish()[0]
    return orthogonal
