"""Matmul, Newton-Schulz and scans on NumPy arrays and PyTorch's CPU tensors, and on any GPU.

The functions run on the CPU, and return the kind of array that they are given. `Device` keeps tensors on a
GPU. `tilemark.torch` has scans with gradients, and Muon.
"""

from ._device import Device, Tensor
from ._functions import linear_scan, matmul, newton_schulz, scan
from ._native import VERSION as __version__

__all__ = ["Device", "Tensor", "__version__", "linear_scan", "matmul", "newton_schulz", "scan"]
