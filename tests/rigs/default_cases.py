"""Arguments of `tilemark bench` that between them reach every default kernel."""

import os
import sys
from collections.abc import Sequence
from typing import TypeVar

LARGE = "matmul --m 4096 --n 4096 --k 4096"
EVERY_TYPE = "--dtype f32,f16,bf16"
OPTIONAL_TYPES = "--dtype f64,tf32,fp8,int8"
ONE_INPUT_SCANS = "--op sum,prod,logsumexp,max,min"
EVERY_SCAN = f"{ONE_INPUT_SCANS},linear"
TRANSPOSES = ("", "--transpose-b", "--transpose-a")
DEFAULTS = [
    *(f"{LARGE} {flags} {EVERY_TYPE}" for flags in TRANSPOSES),
    *(
        f"matmul --m 4,8,16,32,64,256 --n 32,2048 --k 1024 {flags} {EVERY_TYPE}"
        for flags in ("", "--transpose-a --transpose-b")
    ),
    f"matmul --m 4,8,16,2048 --n 2048 --k 1024 --transpose-b {EVERY_TYPE}",
    f"matmul --m 2048 --n 4,8,16 --k 1024 {EVERY_TYPE}",
    f"{LARGE} {OPTIONAL_TYPES}",
    f"matmul --m 4,8,16,64,256,2048 --n 32,2048 --k 1024 --transpose-b {OPTIONAL_TYPES}",
    f"matmul --m 4,64,2048 --n 2048 --k 1024 --transpose-a {OPTIONAL_TYPES}",
    f"newton-schulz --rows 768 --cols 3072 {EVERY_TYPE}",
    f"scan --rows 8 --cols 2,64,500,65536 {EVERY_SCAN} --dtype f32,f16",
    f"scan --rows 8 --cols 65536 {EVERY_SCAN} --dtype bf16",
    f"scan --rows 1024 --cols 8192 {EVERY_SCAN} --dtype f16",
    f"scan --rows 4,4096 --cols 8,1024 --dim 0 {EVERY_SCAN} --dtype f16",
    f"scan --rows 8 --cols 500,65536 --reverse {EVERY_SCAN} --dtype f32,bf16",
    f"scan --rows 4096 --cols 1024 --dim 0 --reverse {EVERY_SCAN} --dtype f32",
]

Check = TypeVar("Check")


def own_part(checks: Sequence[Check]) -> Sequence[Check]:
    """TILEMARK_TEST_PART=2/6 takes the second of every six."""
    own, _, parts = os.environ.get("TILEMARK_TEST_PART", "1/1").partition("/")
    if not 1 <= int(own) <= int(parts) <= len(checks):
        sys.exit(f"TILEMARK_TEST_PART={own}/{parts} would leave a part of these {len(checks)} checks empty")
    return checks[int(own) - 1 :: int(parts)]
