#!/usr/bin/env python3
"""Times NumPy and PyTorch beside tilemark on the CPU, in turns, and prints the ratios.

Needs `cargo build --release`, NumPy and PyTorch. Each contender runs in a process of its own, so
that no idle thread pool spins beside another, and writes into memory that it already has. A ratio
is the median over the rounds of the peer's median time divided by ours: above 1, we are faster.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parent.parent / "python"))
from sampling import Stopwatch


@dataclass(frozen=True)
class Case:
    op: str
    sizes: tuple[int, ...]
    peers: tuple[str, ...]
    scan: str = ""
    dtype: str = "f32"
    group: str = ""
    batch: int = 1

    @property
    def is_layer(self) -> bool:
        """Whether it is X·Wᵀ, as int8 always is."""
        return self.dtype == "int8" or self.group == "decoding"

    @property
    def name(self) -> str:
        return " ".join(filter(None, [self.group, self.op, self.scan, self.dtype, "x".join(map(str, self.sizes))]))


# Each peer with its library. One calls PyTorch as most code does, with a new output each time.
PEERS = {"numpy": "numpy", "torch": "torch", "torch, allocating": "torch", "copy": "torch", "Muon": "torch"}
LIBRARIES = ("numpy", "torch")
SCAN_SHAPES = [(2, 4_194_304), (128, 65_536), (4096, 2048)]
MUON_SHAPES = [(128, 512), (256, 1024), (512, 2048), (768, 3072)]
AVX2_CAPS = {
    "TILEMARK_ISA": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
}


def all_cases(seed: int) -> list[Case]:
    generator = random.Random(seed)
    drawn: list[tuple[int, ...]] = [tuple(generator.randint(1, 4096) for _ in range(3)) for _ in range(10)]
    squares: list[tuple[int, ...]] = [(256, 256, 256), (1024, 1024, 1024), (2048, 2048, 2048), (2047, 2049, 2051)]
    return [
        *(
            Case("matmul", shape, peers, dtype=dtype, group=group)
            for dtype, peers in [("f32", LIBRARIES), ("f64", LIBRARIES), ("int8", ("torch",))]
            for group, shapes in [("square", squares), ("drawn", drawn)]
            for shape in shapes
        ),
        *(Case("matmul", (4096, n, 4096), LIBRARIES, group="thin") for n in (4, 8, 16)),
        Case("matmul", (2048, 2048, 2048), ("f32",), dtype="f16"),
        *(Case("matmul", shape, ("f32", "torch"), dtype="bf16") for shape in squares[:3]),
        *(
            Case("matmul", (rows, 4096, 4096), ("torch",), dtype="bf16", group="decoding")
            for rows in (1, 2, 4, 8, 12, 16, 24, 32, 64, 128, 256)
        ),
        *(
            Case("matmul", (side, side, side), ("torch",), group="batched", batch=4000)
            for side in (4, 5, 7, 8, 12, 16, 17, 24, 32, 33, 48, 49, 64)
        ),
        *(Case("scan", shape, ("torch",), op) for op in ("sum", "logsumexp") for shape in SCAN_SHAPES),
        *(Case("scan", shape, ("torch", "torch, allocating"), "max") for shape in [*SCAN_SHAPES, (777, 10_007)]),
        Case("scan", (1_048_576, 8), ("torch",), "sum"),
        *(Case("scan", shape, ("copy",), "sum", dtype, "half") for dtype in ("f16", "bf16") for shape in SCAN_SHAPES),
        *(Case("scan", shape, ("copy",), "linear", group=way) for way in ("", "reverse") for shape in SCAN_SHAPES),
        *(Case("scan", shape, ("copy",), "sum", group="reverse") for shape in SCAN_SHAPES),
        *(Case("scan", SCAN_SHAPES[1], ("copy",), op, group="reverse") for op in ("prod", "logsumexp", "max")),
        *(Case("newton-schulz", shape, ("torch",)) for shape in [(128, 512), (768, 3072), (1024, 1024)]),
        *(Case("newton-schulz", shape, ("Muon", "torch"), dtype="bf16") for shape in MUON_SHAPES),
    ]


def numpy_work(case: Case) -> Callable[[], Any]:
    import numpy as np

    m, n, k = case.sizes
    generator = np.random.default_rng(1)
    dtype = np.float64 if case.dtype == "f64" else np.float32
    a, b = (generator.standard_normal(shape, dtype=dtype) for shape in [(m, k), (k, n)])
    out = np.empty((m, n), dtype)
    return lambda: np.matmul(a, b, out=out)


def torch_work(case: Case, peer: str) -> Callable[[], Any]:
    import torch
    import torch_cases

    place = {"dtype": torch_cases.DTYPES[case.dtype]}
    if peer == "copy":
        # It moves as many bytes as the scan, whose gates or indices count too.
        rows, cols = case.sizes
        cols = cols * {"linear": 3, "max": 4}.get(case.scan, 2) // 2
        source, target = (torch.randn(rows, cols, **place) for _ in range(2))
        return lambda: target.copy_(source)
    if peer == "Muon":
        from torch.optim._muon import _zeropower_via_newtonschulz as orthogonalise

        gradient = torch.rand(*case.sizes, **place)
        return lambda: orthogonalise(gradient, torch_cases.MUON_COEFFICIENTS, 5, 1e-7)
    names = ("m", "n", "k") if case.op == "matmul" else ("rows", "cols")
    params = {"op": case.scan, "steps": 5, **dict(zip(names, case.sizes, strict=True))}
    params |= {"transpose_b": True} if case.is_layer else {}
    params |= {"batch": case.batch} if case.batch > 1 else {}
    if case.op == "scan":
        return torch_cases.scan(params, place, allocating=peer != "torch").run
    return torch_cases.BUILDERS[case.op](params, place).run


def time_tilemark(case: Case, dtype: str, arguments: argparse.Namespace) -> float:
    flags = ["--m", "--n", "--k"] if case.op == "matmul" else ["--rows", "--cols"]
    command = [str(arguments.tilemark), "bench", case.op, *(["--op", case.scan] if case.scan else [])]
    command += [f"{flag}={size}" for flag, size in zip(flags, case.sizes, strict=True)]
    command += ["--transpose-b"] if case.is_layer else []
    command += [f"--batch={case.batch}"] if case.batch > 1 else []
    command += ["--reverse"] if case.group == "reverse" else []
    command += ["--device=cpu", f"--dtype={dtype}", f"--sample-time={arguments.seconds}"]
    with tempfile.TemporaryDirectory() as folder:
        printed = output_of([*command, "--no-ceilings", "--no-rotate", "--format=json", "--out", folder])
    return float(json.loads(printed)["results"][0]["median_s"])


def time_contender(case: Case, contender: str, arguments: argparse.Namespace) -> float:
    if contender not in PEERS:
        return time_tilemark(case, contender, arguments)
    python = getattr(arguments, f"{PEERS[contender]}_python")
    options = [f"--worker={contender}", f"--seconds={arguments.seconds}", f"--seed={arguments.seed}"]
    return float(output_of([python, __file__, case.name, *options]))


def output_of(command: list[str]) -> str:
    try:
        finished = subprocess.run(command, capture_output=True, text=True, check=False)
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}; see --help")
    if finished.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{finished.stderr}")
    return finished.stdout


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="only the cases whose names hold this")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.0, help="sampling time of each turn")
    parser.add_argument("--seed", type=int, default=17, help="of the ten drawn shapes")
    parser.add_argument("--avx2", action="store_true", help="cap every contender to AVX2")
    parser.add_argument("--tilemark", default=Path(__file__).parent.parent / "target/release/tilemark")
    for library in LIBRARIES:
        parser.add_argument(f"--{library}-python", default=sys.executable, help=f"a Python that has {library}")
    parser.add_argument("--worker", choices=PEERS, help=argparse.SUPPRESS)
    return parser.parse_args()


def compare(case: Case, arguments: argparse.Namespace) -> float:
    """Prints a row for each peer, and gives the ratio to the fastest."""
    turns = [case.dtype, *case.peers]
    rounds = [{name: time_contender(case, name, arguments) for name in turns} for _ in range(arguments.rounds)]
    milliseconds = {name: 1e3 * statistics.median(times[name] for times in rounds) for name in turns}
    ratios = {peer: sorted(times[peer] / times[case.dtype] for times in rounds) for peer in case.peers}
    for peer, own in ratios.items():
        label = peer if peer in PEERS else f"tilemark {peer}"
        cells = [case.name, f"{milliseconds[case.dtype]:.3g}", label, f"{milliseconds[peer]:.3g}"]
        cells += [f"{statistics.median(own):.2f}", f"{own[0]:.2f} to {own[-1]:.2f}"]
        print(f"| {' | '.join(cells)} |", flush=True)
    return min(map(statistics.median, ratios.values()))


def main() -> None:
    arguments = parse_arguments()
    known = all_cases(arguments.seed)
    cases = [case for case in known if arguments.filter in case.name]
    if not cases or arguments.rounds < 1:
        sys.exit(f"nothing to run; the cases are {', '.join(case.name for case in known)}")
    if arguments.worker:
        case = next(case for case in cases if case.name == arguments.filter)
        stopwatch = Stopwatch(numpy_work(case) if arguments.worker == "numpy" else torch_work(case, arguments.worker))
        stopwatch.warm_up()
        print(statistics.median(stopwatch.samples(arguments.seconds)))
        return

    if arguments.avx2:
        os.environ.update(AVX2_CAPS)
    print("| case | tilemark, ms | peer | peer, ms | ratio | range |\n|---|--:|---|--:|--:|--:|")
    ratios = {case: compare(case, arguments) for case in cases}
    for dtype in dict.fromkeys(case.dtype for case in cases if case.group == "drawn"):
        drawn = [ratio for case, ratio in ratios.items() if (case.group, case.dtype) == ("drawn", dtype)]
        mean = statistics.geometric_mean(drawn)
        print(f"\nDrawn {dtype} shapes, over the faster peer: geometric mean {mean:.2f}, least {min(drawn):.2f}")


if __name__ == "__main__":
    main()
