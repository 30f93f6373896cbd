#!/usr/bin/env python3
"""Times NumPy and PyTorch beside tilemark on the CPU, in turns, and prints the ratios.

Needs `cargo build --release`, NumPy and PyTorch. Each contender runs in a process of its own, so
that no idle thread pool spins beside another, and writes into memory that it already has. A ratio
is the median over the rounds of the peer's median time divided by ours: above 1, we are faster.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sampling import Stopwatch


@dataclass(frozen=True)
class Case:
    op: str
    sizes: tuple[int, ...]
    peers: tuple[str, ...]
    scan: str = ""

    @property
    def name(self) -> str:
        return " ".join(filter(None, [self.op, self.scan, "x".join(map(str, self.sizes))]))


# Each peer with its library. The last calls PyTorch as most code does, with a new output each time.
PEERS = {"numpy": "numpy", "torch": "torch", "torch, allocating": "torch"}
LIBRARIES = ("numpy", "torch")
SCAN_SHAPES = [(2, 4_194_304), (128, 65_536), (4096, 2048)]
CASES = [
    Case("matmul", (256, 256, 256), LIBRARIES),
    Case("matmul", (2048, 2048, 2048), (*LIBRARIES, "f16", "bf16")),
    Case("matmul", (2047, 2049, 2051), LIBRARIES),
    Case("matmul", (4096, 4, 4096), LIBRARIES),
    *(Case("scan", shape, ("torch",), op) for op in ("sum", "logsumexp") for shape in SCAN_SHAPES),
    *(Case("scan", shape, ("torch", "torch, allocating"), "max") for shape in SCAN_SHAPES),
    Case("scan", (1_048_576, 8), ("torch",), "sum"),
    Case("newton-schulz", (768, 3072), ("torch",)),
    Case("newton-schulz", (1024, 1024), ("torch",)),
]


def numpy_work(case: Case) -> Callable[[], Any]:
    import numpy as np

    m, n, k = case.sizes
    generator = np.random.default_rng(1)
    a, b = (generator.standard_normal(shape, dtype=np.float32) for shape in [(m, k), (k, n)])
    out = np.empty((m, n), np.float32)
    return lambda: np.matmul(a, b, out=out)


def torch_work(case: Case, allocating: bool) -> Callable[[], Any]:
    import torch_cases

    names = ("m", "n", "k") if case.op == "matmul" else ("rows", "cols")
    params = {"op": case.scan, "steps": 5, **dict(zip(names, case.sizes, strict=True))}
    if case.op == "scan":
        return torch_cases.scan(params, {}, allocating).run
    return torch_cases.BUILDERS[case.op](params, {}).run


def time_tilemark(case: Case, dtype: str, arguments: argparse.Namespace) -> float:
    flags = ["--m", "--n", "--k"] if case.op == "matmul" else ["--rows", "--cols"]
    command = [str(arguments.tilemark), "bench", case.op, *(["--op", case.scan] if case.scan else [])]
    command += [f"{flag}={size}" for flag, size in zip(flags, case.sizes, strict=True)]
    command += ["--device=cpu", f"--dtype={dtype}", f"--sample-time={arguments.seconds}"]
    with tempfile.TemporaryDirectory() as folder:
        printed = output_of([*command, "--no-ceilings", "--no-rotate", "--format=json", "--out", folder])
    return float(json.loads(printed)["results"][0]["median_s"])


def time_contender(case: Case, contender: str, arguments: argparse.Namespace) -> float:
    if contender not in PEERS:
        return time_tilemark(case, contender, arguments)
    python = getattr(arguments, f"{PEERS[contender]}_python")
    return float(output_of([python, __file__, case.name, "--worker", contender, f"--seconds={arguments.seconds}"]))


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
    parser.add_argument("--tilemark", default=Path(__file__).parent.parent / "target/release/tilemark")
    for library in LIBRARIES:
        parser.add_argument(f"--{library}-python", default=sys.executable, help=f"a Python that has {library}")
    parser.add_argument("--worker", choices=PEERS, help=argparse.SUPPRESS)
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    cases = [case for case in CASES if arguments.filter in case.name]
    if not cases or arguments.rounds < 1:
        sys.exit(f"nothing to run; the cases are {', '.join(case.name for case in CASES)}")
    if arguments.worker:
        is_numpy = arguments.worker == "numpy"
        work = numpy_work(cases[0]) if is_numpy else torch_work(cases[0], allocating=arguments.worker != "torch")
        stopwatch = Stopwatch(work)
        stopwatch.warm_up()
        print(statistics.median(stopwatch.samples(arguments.seconds)))
        return

    print("| case | tilemark f32, ms | peer | peer, ms | ratio | range |\n|---|--:|---|--:|--:|--:|")
    for case in cases:
        turns = ["f32", *case.peers]
        rounds = [{name: time_contender(case, name, arguments) for name in turns} for _ in range(arguments.rounds)]
        milliseconds = {name: 1e3 * statistics.median(times[name] for times in rounds) for name in turns}
        for peer in case.peers:
            ratios = sorted(times[peer] / times["f32"] for times in rounds)
            label = peer if peer in PEERS else f"tilemark {peer}"
            cells = [case.name, f"{milliseconds['f32']:.3g}", label, f"{milliseconds[peer]:.3g}"]
            cells += [f"{statistics.median(ratios):.2f}", f"{ratios[0]:.2f} to {ratios[-1]:.2f}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
