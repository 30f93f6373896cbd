"""Scans with gradients, and Muon, for PyTorch's CPU tensors."""

from ._muon import Muon
from ._scans import cumsum, linear_scan, logcumsumexp

__all__ = ["Muon", "cumsum", "linear_scan", "logcumsumexp"]
