"""A block's arrays on a GPU, and its stream. Those on the host come from window.cpp."""

import functools
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from . import _core
from ._arrays import GpuArray, Shape


@functools.cache
def find_cupy() -> Any:
    try:
        import cupy
    except ImportError:
        return None
    return cupy


def use_stream(gpu: int, stream: int) -> None:
    """Makes CuPy, and PyTorch if it is in use, queue this thread's work on a block's stream."""
    if cupy := find_cupy():
        cupy.cuda.Device(gpu).use()
        if hasattr(cupy.cuda.Stream, "from_external"):
            own = cupy.cuda.Stream.from_external(
                SimpleNamespace(__cuda_stream__=lambda: (0, stream))
            )
        else:
            own = cupy.cuda.ExternalStream(stream, gpu)
        own.use()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_available():
        torch.cuda.set_stream(torch.cuda.ExternalStream(stream, gpu))


def leave_stream() -> None:
    """CuPy keeps free memory for each stream, and this one is about to go."""
    if cupy := find_cupy():
        cupy.get_default_memory_pool().free_all_blocks(cupy.cuda.get_current_stream())
        cupy.cuda.Stream.null.use()


class GpuWindow:
    """One port's view of a ring. Every array refers to `_memory`, which keeps the ring mapped."""

    def __init__(self, gpu: int, stream: int, on_kept: Callable[[], None]) -> None:
        self._gpu, self._stream, self._on_kept, self._cupy = gpu, stream, on_kept, find_cupy()
        self._memory: Any = None
        self._start = self._size = 0
        self._references = sys.maxsize

    def _find(self, address: int) -> bool:
        found = _core.find_ring(address)
        if found is None:
            return False
        self._memory, self._size = found
        self._start = self._memory.address
        if self._cupy:
            self._memory = self._cupy.cuda.UnownedMemory(
                self._start, self._size, self._memory, self._gpu
            )
        del found
        self._references = sys.getrefcount(self._memory)
        return True

    def open(self, address: int, shape: Shape, dtype: np.dtype[Any]) -> Any:
        cupy = self._cupy
        in_ring = 0 <= address - self._start < self._size or self._find(address)
        if cupy is None:
            return GpuArray(address, shape, dtype, self._gpu, self._memory, self._stream)
        if in_ring:
            return cupy.ndarray(
                shape, dtype, cupy.cuda.MemoryPointer(self._memory, address - self._start)
            )
        array = cupy.empty(shape, dtype)  # Such as the frame of a held input.
        if array.size > 0:
            memory = cupy.cuda.UnownedMemory(address, array.nbytes, None, self._gpu)
            array.data.copy_from_device_async(cupy.cuda.MemoryPointer(memory, 0), array.nbytes)
        return array

    def close(self) -> None:
        if sys.getrefcount(self._memory) > self._references:
            self._references = sys.maxsize
            self._on_kept()
