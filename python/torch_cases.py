"""The cases of a result file as PyTorch calls, each with a check against f64."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

Params = dict[str, Any]
Tensor = Any

DTYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f64": torch.float64,
    "tf32": torch.float32,
    "fp8": torch.float8_e4m3fn,
    "int8": torch.int8,
}
MUON_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
SCANS = {
    "sum": torch.cumsum,
    "prod": torch.cumprod,
    "logsumexp": torch.logcumsumexp,
    "max": torch.cummax,
    "min": torch.cummin,
}


@dataclass
class Work:
    run: Callable[[], Any]
    # Each pair is a part of the result, and what it should be.
    samples: Callable[[], list[tuple[Tensor, Tensor]]]
    outputs: list[Tensor]


def wide(tensor: Tensor) -> Tensor:
    return tensor.cpu().double()


def some_of(length: int) -> list[int]:
    return sorted({0, length // 3, length // 2, length - 1})


def drawn(shape: list[int], dtype: torch.dtype, device: torch.device | None = None) -> Tensor:
    if dtype == torch.int8:
        return torch.randint(-128, 128, shape, dtype=dtype, device=device)
    if dtype.itemsize > 1:
        return torch.randn(shape, dtype=dtype, device=device)
    values = torch.randn(shape, device=device)
    # CDNA 3 has an fp8 of its own.
    is_cdna3 = values.is_cuda and getattr(torch.cuda.get_device_properties(device), "gcnArchName", "")[:5] == "gfx94"
    return values.to(torch.float8_e4m3fnuz if is_cdna3 else dtype)


def product_of_bytes(a: Tensor, b: Tensor) -> tuple[Callable[[], Any], Tensor]:
    """The call for int8 or fp8, which `torch.matmul` does not take, and the tensor that gets its result."""
    is_whole = a.dtype == torch.int8
    out = torch.empty(a.shape[0], b.shape[1], dtype=torch.int32 if is_whole else torch.bfloat16, device=a.device)
    if is_whole:
        return lambda: torch._int_mm(a, b, out=out), out
    one = torch.ones((), device=a.device)
    return lambda: torch._scaled_mm(a, b, one, one, out_dtype=out.dtype, out=out), out


def matmul(params: Params, place: Params) -> Work:
    m, n, k = params["m"], params["n"], params["k"]
    batch = [params["batch"]] if "batch" in params else []

    def operand(leading: list[int], rows: int, cols: int, transposed: bool) -> Tensor:
        return drawn([*leading, cols, rows], **place).mT if transposed else drawn([*leading, rows, cols], **place)

    a = operand(batch, m, k, "transpose_a" in params)
    b = operand([] if "shared_b" in params else batch, k, n, "transpose_b" in params)
    bias = drawn([n], **place) if "bias" in params else None
    if a.dtype.itemsize > 1:
        call, out = None, torch.empty(*batch, m, n, **place)
    elif batch or bias is not None or "relu" in params:
        raise NotImplementedError("PyTorch's products in int8 and fp8 take no batch and no epilogue")
    else:
        call, out = product_of_bytes(a, b)

    def run() -> None:
        if bias is not None and not batch:
            torch.addmm(bias, a, b, out=out)
        else:
            torch.matmul(a, b, out=out)
            if bias is not None:
                out.add_(bias)
        if "relu" in params:
            out.relu_()

    def samples() -> list[tuple[Tensor, Tensor]]:
        rows, cols = some_of(m), sorted({*range(0, n, max(1, n // 64)), n - 1})
        # Not every device can index fp8 with a list.
        left, right = torch.stack([a[..., row, :] for row in rows], -2), torch.stack([b[..., col] for col in cols], -1)
        expected = wide(left) @ wide(right) + (0 if bias is None else wide(bias[cols]))
        return [(out[..., rows, :][..., cols], expected.relu() if "relu" in params else expected)]

    return Work(call or run, samples, [out])


def add(params: Params, place: Params) -> Work:
    terms = [torch.randn(params["rows"], params["cols"], **place) for _ in range(params["terms"])]
    out, rows = torch.empty_like(terms[0]), some_of(params["rows"])

    def run() -> None:
        torch.add(terms[0], terms[1], out=out)
        for term in terms[2:]:
            out.add_(term)

    return Work(run, lambda: [(out[rows], sum(wide(term[rows]) for term in terms))], [out])


def scan(params: Params, place: Params, allocating: bool = False) -> Work:
    if params["op"] not in SCANS:
        raise NotImplementedError(f"PyTorch has no {params['op']} scan")
    x = torch.randn(params["rows"], params["cols"], *([params["inner"]] if "inner" in params else []), **place)
    if params["op"] == "prod":
        # A product of normal values is zero after a few hundred.
        x = torch.ones_like(x).copysign(x)
    function, out, rows = SCANS[params["op"]], torch.empty_like(x), some_of(params["rows"])
    indexed = params["op"] in ("max", "min")
    into = (out, torch.empty_like(x, dtype=torch.int64)) if indexed else out

    def samples() -> list[tuple[Tensor, Tensor]]:
        expected = function(wide(x[rows]), 1)
        return [(out[rows], expected.values if indexed else expected)]

    return Work(lambda: function(x, 1, out=None if allocating else into), samples, [out])


def orthogonaliser(gradient: Tensor, steps: int) -> tuple[Callable[[], None], Tensor]:
    """The iteration of `torch.optim.Muon` in the input's type, and the tensor that gets its result."""
    is_tall = gradient.shape[-2] > gradient.shape[-1]
    source = gradient.mT if is_tall else gradient
    iterates = [source.new_empty(source.shape) for _ in range(2)]
    gram, polynomial = (source.new_empty(*source.shape[:-1], source.shape[-2]) for _ in range(2))
    fused = torch.addmm if source.dim() == 2 else torch.baddbmm
    a, b, c = MUON_COEFFICIENTS

    def run() -> None:
        x, following = iterates
        torch.div(source, source.norm(dim=(-2, -1), keepdim=True).clamp(min=1e-7), out=x)
        for _ in range(steps):
            torch.matmul(x, x.mT, out=gram)
            fused(gram, gram, gram, beta=b, alpha=c, out=polynomial)
            fused(x, polynomial, x, beta=a, out=following)
            x, following = following, x

    return run, iterates[steps % 2]


def newton_schulz(params: Params, place: Params) -> Work:
    count, is_batched = params.get("count", 1), params.get("schedule") == "batched"
    gradients = torch.rand(count, params["rows"], params["cols"], **place)
    parts = [orthogonaliser(part, params["steps"]) for part in ([gradients] if is_batched else gradients)]

    def samples() -> list[tuple[Tensor, Tensor]]:
        reference, expected = orthogonaliser(wide(gradients[-1]), params["steps"])
        reference()
        return [(parts[-1][1][-1] if is_batched else parts[-1][1], expected)]

    return Work(lambda: [run() for run, _ in parts], samples, [result for _, result in parts])


BUILDERS: dict[str, Callable[[Params, Params], Work]] = {
    "matmul": matmul,
    "add": add,
    "scan": scan,
    "newton-schulz": newton_schulz,
}
