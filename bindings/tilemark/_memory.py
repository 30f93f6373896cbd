"""Where NumPy's and PyTorch's arrays keep their elements. Neither is imported before its first array comes."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import cache
from typing import Any, Optional, Protocol

# The address, the type, the shape, and the strides in elements unless it is dense.
Description = tuple[int, str, Sequence[int], Optional[Sequence[int]]]

# Both libraries have the same names.
DTYPES = {
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "f64": "float64",
    "int8": "int8",
    "i32": "int32",
    "i64": "int64",
}
WHOLE_TYPES = ("bool", "int8", "int16", "int32", "uint8", "uint16", "uint32")


class Library(Protocol):
    """Each `name` is that of an argument, for messages."""

    name: str

    def describe(self, array: Any, name: str) -> tuple[Description, Any]:
        """Also gives the array that holds that memory, which is a copy if the engine cannot read the first."""

    def widened(self, array: Any) -> Any:
        """Whole numbers as int64, and anything else as it is."""

    def broadcast(self, array: Any, shape: Sequence[int]) -> Any: ...

    def empty(self, shape: Sequence[int], dtype: str) -> tuple[int, Any]:
        """Its address, and a new array."""

    def writable_address(self, out: Any, shape: Sequence[int], dtype: str) -> int | None:
        """None if the engine cannot write to it directly. It fails if the result does not fit."""

    def finish(self, out: Any, result: Any) -> None:
        """`result` is `out` itself if that was written directly."""


def refuse_dtype(name: str, dtype: Any) -> TypeError:
    return TypeError(f"{name} holds {dtype}; convert it to float32, float16, bfloat16 or float64")


def require_fit(out: Any, is_own_type: bool, shape: Sequence[int], dtype: str) -> None:
    if not is_own_type or list(out.shape) != list(shape):
        raise ValueError(
            f"out is {out.dtype} {tuple(out.shape)}, but the result is {DTYPES.get(dtype, dtype)} {tuple(shape)}"
        )


class NumPy:
    name = "NumPy"

    def __init__(self) -> None:
        import numpy

        self.numpy = numpy
        self.names: dict[Any, str | None] = {}

    def name_of(self, dtype: Any) -> str | None:
        # A type takes microseconds to say its name.
        if dtype not in self.names:
            self.names[dtype] = next((own for own, name in DTYPES.items() if name == dtype.name), None)
        return self.names[dtype]

    def describe(self, array: Any, name: str) -> tuple[Description, Any]:
        dtype, flags, strides = self.name_of(array.dtype), array.flags, None
        if dtype is None:
            raise refuse_dtype(name, array.dtype)
        if not (flags.c_contiguous and flags.aligned and array.dtype.isnative):
            if (
                flags.aligned
                and array.dtype.isnative
                and all(s >= 0 and s % array.itemsize == 0 for s in array.strides)
            ):
                strides = [stride // array.itemsize for stride in array.strides]
            else:
                array = self.numpy.array(array, array.dtype.newbyteorder("="), order="C")
        return (array.__array_interface__["data"][0], dtype, array.shape, strides), array

    def widened(self, array: Any) -> Any:
        return array.astype("int64") if array.dtype.kind in "biu" and array.dtype.name in WHOLE_TYPES else array

    def broadcast(self, array: Any, shape: Sequence[int]) -> Any:
        return self.numpy.broadcast_to(array, shape)

    def empty(self, shape: Sequence[int], dtype: str) -> tuple[int, Any]:
        try:
            array = self.numpy.empty(shape, DTYPES[dtype])
        except (TypeError, KeyError):
            raise TypeError(f"NumPy has no {DTYPES.get(dtype, dtype)}; convert the tensor with astype('f32')") from None
        return array.__array_interface__["data"][0], array

    def writable_address(self, out: Any, shape: Sequence[int], dtype: str) -> int | None:
        require_fit(out, self.name_of(out.dtype) == dtype, shape, dtype)
        flags = out.flags
        if not flags.writeable:
            raise ValueError("out is read-only; pass an array that can be written")
        return (
            out.__array_interface__["data"][0] if flags.c_contiguous and flags.aligned and out.dtype.isnative else None
        )

    def finish(self, out: Any, result: Any) -> None:
        if result is not out:
            out[...] = result


def is_making_a_graph() -> bool:
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    return get_proxy_mode() is not None


class PyTorch:
    name = "PyTorch"

    def __init__(self) -> None:
        import torch

        self.torch = torch
        # These shortcuts are private, so a release may drop them.
        self.is_tracing = getattr(torch._C, "_is_tracing", lambda: False)
        self.count_modes = getattr(torch._C, "_len_torch_dispatch_stack", lambda: 1)
        self.dtypes = {own: getattr(torch, name) for own, name in DTYPES.items()}
        self.names = {dtype: own for own, dtype in self.dtypes.items()}
        self.whole_types = {getattr(torch, name, None) for name in WHOLE_TYPES}

    def require_plain(self, tensor: Any, name: str) -> None:
        torch = self.torch
        if not tensor.is_cpu:
            raise ValueError(
                f"{name} is on {tensor.device}, and tilemark takes PyTorch's CPU tensors; call .cpu() on it"
            )
        if tensor.layout is not torch.strided or tensor.is_nested:
            raise ValueError(f"{name} is sparse or nested; make it a dense tensor")
        if self.is_tracing() or self.count_modes() and is_making_a_graph():
            raise ValueError("a trace cannot record tilemark's work; run it eagerly, or under torch.compile")
        forward = torch.autograd.forward_ad
        has_tangent = getattr(forward, "_current_level", 0) >= 0 and forward.unpack_dual(tensor).tangent is not None
        if has_tangent or tensor.requires_grad and torch.is_grad_enabled():
            raise ValueError(f"{name} needs a gradient, and this function gives none; detach it, or see tilemark.torch")

    def describe(self, array: Any, name: str) -> tuple[Description, Any]:
        self.require_plain(array, name)
        dtype = self.names.get(array.dtype)
        if dtype is None:
            raise refuse_dtype(name, array.dtype)
        if array.is_neg():
            array = array.resolve_neg()
        try:
            return (array.data_ptr(), dtype, array.shape, None if array.is_contiguous() else array.stride()), array
        except RuntimeError:
            raise ValueError(f"{name} has no memory of its own, as under vmap or export; pass a plain tensor") from None

    def widened(self, array: Any) -> Any:
        return array.long() if array.dtype in self.whole_types else array

    def broadcast(self, array: Any, shape: Sequence[int]) -> Any:
        try:
            return array.expand(shape)
        except RuntimeError as error:
            raise ValueError(error) from None

    def empty(self, shape: Sequence[int], dtype: str) -> tuple[int, Any]:
        if dtype not in self.dtypes:
            raise TypeError(f"a tensor in {dtype} cannot be downloaded; convert it with astype('f32')")
        tensor = self.torch.empty(shape, dtype=self.dtypes[dtype], device="cpu")
        return tensor.data_ptr(), tensor

    def writable_address(self, out: Any, shape: Sequence[int], dtype: str) -> int | None:
        self.require_plain(out, "out")
        require_fit(out, out.dtype is self.dtypes.get(dtype), shape, dtype)
        return out.data_ptr() if out.is_contiguous() and not out.is_neg() else None

    def finish(self, out: Any, result: Any) -> None:
        if result is not out:
            out.copy_(result)
        elif not out.is_inference():
            # Autograd can then tell that a tensor which it saved has changed.
            self.torch.autograd.graph.increment_version(out)


@cache
def instance(library: type[Library]) -> Library:
    return library()


@cache
def library_of_type(kind: type) -> Library | None:
    def is_a(module: str, name: str) -> bool:
        return module in sys.modules and issubclass(kind, getattr(sys.modules[module], name))

    if is_a("torch", "Tensor"):
        return instance(PyTorch)
    # The elements under a mask would count as any others.
    return instance(NumPy) if is_a("numpy", "ndarray") and not is_a("numpy.ma", "MaskedArray") else None


def library_of(array: Any, name: str, first: Library | None = None) -> Library:
    """`first` is that of the call's first array."""
    kind: type = type(array)
    library = library_of_type(kind)
    if library is None:
        raise TypeError(f"{name} is a {kind.__name__}; pass a plain NumPy array or a PyTorch tensor")
    if first is not None and library is not first:
        raise TypeError(f"{name} is {library.name}'s and the first array is {first.name}'s; use one kind")
    return library


class Results:
    """Finds room for each output of a call: `out` for the first if it can, and otherwise new arrays."""

    __slots__ = ("arrays", "library", "out")

    def __init__(self, library: Library, out: Any) -> None:
        self.library = library if out is None else library_of(out, "out", library)
        self.out = out
        self.arrays: list[Any] = []

    def place(self, shape: Sequence[int], dtype: str) -> int:
        address, array = None, self.out
        if array is not None and not self.arrays:
            address = self.library.writable_address(array, shape, dtype)
        if address is None:
            address, array = self.library.empty(shape, dtype)
        self.arrays.append(array)
        return address

    def finish(self) -> list[Any]:
        if self.out is not None:
            self.library.finish(self.out, self.arrays[0])
            self.arrays[0] = self.out
        return self.arrays
