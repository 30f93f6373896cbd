"""Measures and verifies tilemark's cases with PyTorch, and gives rows in tilemark's format."""

import functools
import math
import re
import statistics
import time
from typing import Any

import torch
from sampling import Stopwatch
from torch_cases import BUILDERS, DTYPES, Work, wide

Json = dict[str, Any]

# By the PCI id of the maker.
AMD = 0x1002
BACKENDS = {0x10DE: "cuda", AMD: "cuda", 0x8086: "xpu"}
# Relative to the result's norm. The iteration magnifies rounding, and a long scan gathers it.
TOLERANCES = {"f32": 2e-5, "f16": 2e-3, "bf16": 1.6e-2, "f64": 4e-14, "tf32": 2e-3, "fp8": 1.6e-2, "int8": 0}
TOLERANCE_FACTORS = {"newton-schulz": 10, "scan": 10}
# A type whose products run at less than this share of f32's rate has no kernel of its own. Where there is
# no tf32, PyTorch takes f32 in silence.
EMULATED_BELOW = {"f32": 0, "f16": 0.5, "bf16": 0.5, "f64": 0, "tf32": 1.2, "fp8": 1.2, "int8": 0.5}
# The first run, one to warm up and three samples.
LEAST_RUNS = 5
LACKS_KERNEL = ("not implemented", "not support", "only supported", "divisible by 16", "multiple of 8")
LACKS_MEMORY = ("out of memory", "can't allocate", "Invalid buffer size")
UNSUPPORTED_PARAMS = {"alpha", "beta", "coefficients", "epsilon", "input_dtype", "reverse"}


class Unreachable(Exception):
    """PyTorch has no device for the hardware."""


class Bench:
    def __init__(self, device: str, threads: int, sample_time: float, budget: float, minutes: float = math.inf) -> None:
        torch.manual_seed(1)
        torch.set_num_threads(threads or torch.get_num_threads())
        self.device, self.sample_time, self.budget = torch.device(device), sample_time, budget
        self.deadline = time.monotonic() + 60 * minutes
        self.rate = functools.cache(self.product_rate)

    def wait(self) -> None:
        if self.device.type == "mps":
            torch.mps.synchronize()
        elif self.device.type != "cpu":
            getattr(torch, self.device.type).synchronize(self.device)

    def build(self, op: str, dtype: str, params: Json) -> Work:
        torch.set_float32_matmul_precision("high" if dtype == "tf32" else "highest")
        return BUILDERS[op](params, {"dtype": DTYPES[dtype], "device": self.device})

    def product_rate(self, dtype: str) -> float:
        """FLOP/s on the first square that takes long enough to tell."""
        rate = 0.0
        for side in (128, 256, 512, 1024, 2048, 4096):
            try:
                layout = {"transpose_b": True} if DTYPES[dtype].itemsize == 1 else {}
                stopwatch = Stopwatch(self.build("matmul", dtype, dict.fromkeys("mnk", side) | layout).run, self.wait)
                seconds = min(stopwatch.samples(0.05))
            except (RuntimeError, TypeError):
                break
            rate = 2 * side**3 / seconds
            if seconds > 0.005:
                break
        return rate

    def converts(self, dtype: str) -> bool:
        """Before Ampere, bf16 runs on the vector units, at up to three quarters of f32's rate."""
        is_nvidia = self.device.type == "cuda" and not torch.version.hip
        return dtype == "bf16" and is_nvidia and torch.cuda.get_device_capability(self.device)[0] < 8

    def row(self, ours: Json) -> Json:
        row: Json = {name: ours.get(name) for name in ("op", "dtype", "params", "bytes", "nominal_flops", "experiment")}
        row |= {"device": str(self.device), "flops": ours.get("nominal_flops") or ours["flops"], "warnings": []}
        rate = self.rate(row["dtype"]) if row["op"] in ("matmul", "newton-schulz") else 0
        if rate and (rate < EMULATED_BELOW[row["dtype"]] * self.rate("f32") or self.converts(row["dtype"])):
            text = f"PyTorch's {row['dtype']} products run at {rate / self.rate('f32'):.1%} of its f32 here"
            row["warnings"].append({"kind": "emulated", "text": f"{text}; compare in f32"})
        if UNSUPPORTED_PARAMS & row["params"].keys():
            return row | {"status": "unsupported", "reason": "the yardstick lacks one of this case's options"}
        if time.monotonic() > self.deadline:
            return row | {"status": "skipped", "reason": "the run's time was up; --minutes raises it"}
        if rate and LEAST_RUNS * row["flops"] / rate > self.budget:
            return row | {"status": "skipped", "reason": "predicted to take longer than the budget; --budget raises it"}
        try:
            return row | self.measure(row, ours.get("copies") or 1)
        except (RuntimeError, TypeError, MemoryError) as error:
            reason = " ".join(str(error).split())[:300]
            status = "failed"
            if isinstance(error, NotImplementedError) or any(words in reason for words in LACKS_KERNEL):
                status = "unsupported"
            elif isinstance(error, MemoryError) or any(words in reason for words in LACKS_MEMORY):
                status = "skipped"
            return row | {"status": status, "reason": reason}

    def measure(self, row: Json, copies: int) -> Json:
        """Takes as many copies of the data in turn as tilemark did."""
        works = [self.build(row["op"], row["dtype"], row["params"]) for _ in range(copies)]
        stopwatch = Stopwatch(lambda: [work.run() for work in works], self.wait)
        stopwatch.warm_up(min(self.sample_time, 0.2 if self.device.type == "cpu" else 0.5))
        for output in (output for work in works for output in work.outputs):
            output.fill_(math.nan if output.is_floating_point() else -1)
        samples = [seconds / copies for seconds in stopwatch.samples(self.sample_time)]

        if any(output.isnan().any() for work in works for output in work.outputs):
            return {"status": "skipped", "reason": "PyTorch's result holds a NaN, so its time does not count"}
        pairs = works[-1].samples()
        error = max(float((wide(found) - right).norm() / right.norm().clamp(min=1e-30)) for found, right in pairs)
        if not error <= TOLERANCES[row["dtype"]] * TOLERANCE_FACTORS.get(row["op"], 1):
            # On CUDA a scan's carry has the input's type. That is no fault of the card, or of ours.
            return {
                "status": "skipped",
                "reason": f"PyTorch's result is off by {error:.1e}, so its time does not count",
            }
        ordered, rank = sorted(samples), int((len(samples) + 1 - 1.96 * len(samples) ** 0.5) / 2)
        return {
            "status": "ok",
            "kernel": "torch",
            "arithmetic": "emulated" if row["warnings"] else "the library's choice",
            "error": error,
            "median_s": statistics.median(samples),
            "min_s": ordered[0],
            "ci_low_s": ordered[rank - 1] if rank else None,
            "ci_high_s": ordered[-rank] if rank else None,
            "samples_s": samples,
            "clock": "wall",
            "copies": copies,
        }


def torch_device(ours: Json) -> str:
    """PyTorch's name for the same hardware."""
    if ours["kind"] == "cpu":
        return "cpu"
    if ours["kind"] == "software":
        raise Unreachable(f"no vendor's library runs on the software driver {ours['id']}; choose other devices")
    backend = "mps" if ours["id"].startswith("metal") else BACKENDS.get(ours["model_id"][0], "")
    module = getattr(torch.backends if backend == "mps" else torch, backend, None)
    if module is None or not module.is_available():
        raise Unreachable(f"this PyTorch cannot reach {ours['name']}; pytorch.org has the build for each GPU")
    if backend == "cuda" and bool(torch.version.hip) != (ours["model_id"][0] == AMD):
        raise Unreachable(f"this PyTorch is for another maker than {ours['name']}'s; pytorch.org has each build")
    if backend == "mps":
        return backend
    names = [module.get_device_name(index) for index in range(module.device_count())]
    addresses = [address(module.get_device_properties(index)) for index in range(len(names))]
    if ours.get("pci") and all(addresses):
        # Either side may lack the domain.
        found = [index for index, own in enumerate(addresses) if own in ours["pci"] or ours["pci"][:-2] == own[5:]]
        if len(found) != 1:
            raise Unreachable(f"no one card of PyTorch's is at {ours['pci']}; make only that card visible to it")
        return f"{backend}:{found[0]}"
    # With no address to go by, the first of that model stands for all.
    found = [index for index, name in enumerate(names) if is_same_model(name, ours["name"])]
    if not found:
        raise Unreachable(f"none of PyTorch's {names} is {ours['name']}; make that card visible to a recent PyTorch")
    return f"{backend}:{found[0]}"


def address(card: object) -> str:
    """Its PCI domain, bus and device, which PyTorch has given since 2025."""
    domain, bus, device = (getattr(card, f"pci_{part}_id", None) for part in ("domain", "bus", "device"))
    return "" if None in (domain, bus, device) else f"{domain:04x}:{bus:02x}:{device:02x}"


def is_same_model(first: str, second: str) -> bool:
    """Drivers differ in a name's maker, and in what they put in brackets."""

    def words(name: str) -> set[str]:
        plain = re.sub(r"\(.*?\)", " ", name.lower())
        return set(re.findall(r"\w+", plain)) - {"amd", "nvidia", "intel", "graphics", "gpu"}

    return words(first) == words(second)


def library(name: str) -> str:
    device = torch.device(name)
    if device.type == "cuda" and torch.version.hip:
        chip = getattr(torch.cuda.get_device_properties(device), "gcnArchName", "")
        return "hipBLASLt" if chip.startswith(("gfx90a", "gfx94", "gfx95", "gfx12")) else "rocBLAS"
    on_cpu = "MKL" if torch.backends.mkl.is_available() else "the CPU"
    return {"cuda": "cuBLAS", "mps": "MPS", "xpu": "oneDNN", "cpu": on_cpu}.get(device.type, device.type)


def describe(ours: Json, name: str) -> Json:
    """The `tool` and the `device` of a record, for our hardware under PyTorch's name."""
    return {
        "tool": {"name": "pytorch", "version": torch.__version__, "library": f"PyTorch on {library(name)}"},
        "device": ours | {"id": name, "driver": f"PyTorch {torch.__version__}", "features": [], "matrix_units": []},
    }
