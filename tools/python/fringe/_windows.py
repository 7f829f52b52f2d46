"""Arrays on the rings' own memory, and what becomes of one that is kept beyond its step."""

import functools
import math
import sys
from collections.abc import Callable
from sys import getrefcount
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


class Window:
    """One port's view of a ring on the host. Every array of it refers to `_memory`."""

    def __init__(self, writeable: bool) -> None:
        self._writeable = writeable
        self._forget()

    def _forget(self) -> None:
        self._ring: _core.RingView | None = None
        self._memory: Any = None
        self._start = self._size = self._offset = self._bytes = 0
        self._references = sys.maxsize

    def _find(self, address: int) -> bool:
        self._forget()
        self._ring = ring = _core.view_ring(address)
        if ring is not None:
            self._start, self._size, self._memory = ring.start, ring.size, self._whole(ring)
            self._references = getrefcount(self._memory)
        return ring is not None

    def _whole(self, ring: _core.RingView) -> Any:
        data = (ring.own, not self._writeable)
        interface = {"shape": (ring.size,), "typestr": "|u1", "data": data, "version": 3}
        return np.asarray(SimpleNamespace(__array_interface__=interface, ring=ring))

    def open(self, address: int, shape: Shape, dtype: np.dtype[Any]) -> Any:
        offset = address - self._start
        if not 0 <= offset < self._size:
            if shape[0] == 0:
                return np.empty(shape, dtype)
            if not self._find(address):  # Such as the frame of a held input.
                return np.ndarray(
                    shape, dtype, _core.read(address, math.prod(shape) * dtype.itemsize)
                )
            offset = address - self._start
        array = np.ndarray(shape, dtype, self._memory, offset)
        self._offset, self._bytes = offset, array.nbytes
        return array

    def close(self) -> None:
        """At the end of a step: gives an array that is still in use a copy of its memory."""
        if getrefcount(self._memory) > self._references and self._ring:
            ring, offset, size = self._ring, self._offset, self._bytes
            self._forget()
            ring.keep_only(offset, size)


class GpuWindow(Window):
    """On a GPU an array that is kept holds the ring's memory, which later steps use again."""

    def __init__(self, gpu: int, stream: int, on_kept: Callable[[], None]) -> None:
        super().__init__(True)
        self._gpu, self._stream, self._on_kept, self._cupy = gpu, stream, on_kept, find_cupy()

    def _whole(self, ring: _core.RingView) -> Any:
        if self._cupy is None:
            return [ring]
        return self._cupy.cuda.UnownedMemory(ring.start, ring.size, ring, self._gpu)

    def open(self, address: int, shape: Shape, dtype: np.dtype[Any]) -> Any:
        cupy = self._cupy
        in_ring = 0 <= address - self._start < self._size or self._find(address)
        if cupy is None:
            return GpuArray(address, shape, dtype, self._gpu, self._memory, self._stream)
        if in_ring:
            return cupy.ndarray(
                shape, dtype, cupy.cuda.MemoryPointer(self._memory, address - self._start)
            )
        array = cupy.empty(shape, dtype)
        if array.size > 0:
            memory = cupy.cuda.UnownedMemory(address, array.nbytes, None, self._gpu)
            array.data.copy_from_device_async(cupy.cuda.MemoryPointer(memory, 0), array.nbytes)
        return array

    def close(self) -> None:
        if getrefcount(self._memory) > self._references:
            self._references = sys.maxsize
            self._on_kept()
