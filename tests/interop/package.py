"""Imports the Python package that was built beside the program, or else an installed one."""

import os
import sys

import numpy as np
import pytest
from conftest import PROGRAM

BUILT = PROGRAM.parents[1] / "python"
if BUILT.is_dir():
    sys.path.insert(0, str(BUILT))
    import fringe
else:
    fringe = pytest.importorskip("fringe")

ENVIRONMENT = os.environ | {"PYTHONPATH": os.path.dirname(fringe.__path__[0])}
# A kernel that keeps its stream busy for about 50 ms.
SPIN = 'extern "C" __global__ void spin() { for (long t = clock64(); clock64() - t < 1e8;) {} }'


def noise(*shape, dtype="complex64", seed=1):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def error(found, expected):
    """Relative, in the l2 norm."""
    found = found.get() if hasattr(found, "get") else np.asarray(found)
    assert found.shape == expected.shape
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def library(device):
    return np if device == "cpu" else pytest.importorskip("cupy")
