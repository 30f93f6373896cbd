"""Tensors that stay on a device between operations."""

from __future__ import annotations

import warnings
from typing import Any, Literal, overload

from . import _native
from ._memory import Library, Results, library_of
from ._requests import Coefficients, newton_schulz_request, scan_request


class Tensor:
    """A tensor in a device's memory, from `Device.upload` or from an operation."""

    def __init__(self, device: Device, native: _native.Tensor, library: Library) -> None:
        self.device = device
        self._native = native
        self._library = library

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._native.shape)

    @property
    def dtype(self) -> str:
        """Its name in tilemark, such as "f32"."""
        return self._native.dtype

    def download(self, out: Any = None) -> Any:
        """Waits for the tensor, and copies it to `out`, or else to the kind of array that it came from."""
        results = Results(self._library if out is None else library_of(out, "out"), out)
        self._native.copy_to(results.place(self.shape, self.dtype))
        return results.finish()[0]

    def reshape(self, shape: int | tuple[int, ...]) -> Tensor:
        shape = (shape,) if isinstance(shape, int) else shape
        if any(length < 0 for length in shape):
            raise ValueError(f"the shape {shape} has a negative length; give each in full")
        return Tensor(self.device, self._native.reshape(shape), self._library)

    def astype(self, dtype: str) -> Tensor:
        """A copy in another type, such as "bf16", rounded to nearest even."""
        return Tensor(self.device, self._native.astype(dtype), self._library)

    def __matmul__(self, other: Tensor) -> Tensor:
        return self.device.matmul(self, other)

    def __repr__(self) -> str:
        return f"Tensor({self.dtype} {self.shape} on {self.device.id})"


class Device:
    """A GPU or the CPU. Its operations are the module's functions, on tensors that it holds.

    `selector` is "auto", "gpu", "cpu", an id from `tilemark devices`, or part of a name.
    """

    def __init__(self, selector: str = "auto") -> None:
        self._native = _native.Device(selector)
        self._warn(3)

    @property
    def id(self) -> str:
        return self._native.id

    @property
    def name(self) -> str:
        return self._native.name

    def upload(self, array: Any) -> Tensor:
        """Copies a NumPy array or a PyTorch CPU tensor to the device."""
        library = library_of(array, "array")
        described, array = library.describe(array, "array")
        return Tensor(self, self._native.upload(described), library)

    def download(self, tensor: Tensor, out: Any = None) -> Any:
        return self._resident(tensor).download(out)

    def matmul(self, a: Tensor, b: Tensor, *, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
        """The product of two matrices or batches, or of their transposes."""
        return self._run(_native.Request.matmul(bool(transpose_a), bool(transpose_b)), a, b)[0]

    @overload
    def scan(
        self, x: Tensor, op: str = ..., dim: int = ..., reverse: bool = ..., *, indices: Literal[False] = ...
    ) -> Tensor: ...
    @overload
    def scan(
        self, x: Tensor, op: str = ..., dim: int = ..., reverse: bool = ..., *, indices: Literal[True]
    ) -> tuple[Tensor, Tensor]: ...
    def scan(self, x: Tensor, op: str = "sum", dim: int = -1, reverse: bool = False, *, indices: bool = False) -> Any:
        outputs = self._run(scan_request(op, dim, reverse, indices), x)
        return tuple(outputs) if indices else outputs[0]

    def linear_scan(self, gates: Tensor, x: Tensor, dim: int = -1, reverse: bool = False) -> Tensor:
        """Here the gates must have the shape of `x`."""
        return self._run(scan_request("linear", dim, reverse, False), x, gates)[0]

    def newton_schulz(
        self, g: Tensor, steps: int = 5, *, coefficients: Coefficients = "standard", eps: float = 1e-7
    ) -> Tensor:
        return self._run(newton_schulz_request(steps, coefficients, eps), g)[0]

    def _run(self, request: _native.Request, *inputs: Tensor) -> list[Tensor]:
        outputs = self._native.run(request, [self._resident(tensor)._native for tensor in inputs])
        self._warn(4)
        return [Tensor(self, output, inputs[0]._library) for output in outputs]

    @staticmethod
    def _resident(tensor: Tensor) -> Tensor:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"a device works on its own tensors, not on a {type(tensor).__name__}; upload it first")
        return tensor

    def _warn(self, stacklevel: int) -> None:
        for note in self._native.take_notes():
            warnings.warn(note, RuntimeWarning, stacklevel=stacklevel)

    def __repr__(self) -> str:
        return f"Device({self.id}, {self.name})"
