"""The libraries whose arrays a plan takes, and how its work is ordered with theirs on a GPU."""

import functools
import math
import sys
from typing import Any

import numpy as np

from . import _core

_CUDA, _CUDA_MANAGED = 2, 13  # DLPack's kinds of device.
_DEFAULT_STREAM = 1  # CUDA's legacy stream, as DLPack and CUDA itself write it.
_TYPE_CODES = {"i": 0, "u": 1, "f": 2, "c": 5}
Shape = tuple[int, ...]


class GpuArray:
    """A contiguous array on a GPU, for `from_dlpack` of CuPy, PyTorch, JAX and others."""

    def __init__(
        self, address: int, shape: Shape, dtype: Any, gpu: int, owner: object, stream: int = 0
    ) -> None:
        self.address, self.shape, self.dtype = address, shape, np.dtype(dtype)
        self._gpu, self._owner, self._stream = gpu, owner, stream

    def __len__(self) -> int:
        return self.shape[0]

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._gpu

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> object:
        if options.get("copy") or options.get("dl_device") not in (None, (_CUDA, self._gpu)):
            raise BufferError("a GpuArray cannot be copied as it is exported")
        if self._stream and stream not in (-1, self._stream):
            _core.order_streams(self._stream, stream or _DEFAULT_STREAM)
        code, bits = _TYPE_CODES[self.dtype.kind], 8 * self.dtype.itemsize
        return _core.to_dlpack(self.address, self.shape, code, bits, self._gpu, self)


class Home:
    """Where a caller's arrays live. This one is the host, with NumPy or the library `origin`."""

    gpu = -1
    waits = False
    """Whether the work must be done before a call returns, as the library's stream is unknown."""

    def __init__(self, origin: Any = None) -> None:
        self._origin = origin

    def view(self, array: Any) -> Any:
        """The same memory, with a shape and a NumPy type."""
        if np.ma.is_masked(array):
            raise _core.ConfigError("a plan knows no masks; give filled(0), or use fringe.apply")
        return np.from_dlpack(array) if _is_foreign(array) else np.asarray(array)

    def ready(self, view: Any, dtype: np.dtype[Any]) -> Any:
        """The view itself, or a copy if a plan cannot read it as it is."""
        if self.is_ready(view, dtype):
            return view
        return np.array(view, dtype, order="C")

    def is_ready(self, view: Any, dtype: np.dtype[Any]) -> bool:
        return bool(view.dtype == dtype and view.flags.c_contiguous and view.flags.aligned)

    def empty(self, shape: Shape, dtype: np.dtype[Any]) -> Any:
        return np.empty(shape, dtype)

    def address(self, view: Any) -> int:
        return int(view.ctypes.data)

    def stream(self) -> int:
        return _DEFAULT_STREAM

    def give(self, view: Any) -> Any:
        """A result, as an array of the caller's library."""
        return self._origin.from_dlpack(view) if self._origin else view


class _CupyHome(Home):
    def __init__(self, gpu: int) -> None:
        import cupy

        self.gpu, self._cupy = gpu, cupy

    def view(self, array: Any) -> Any:
        return array

    def ready(self, view: Any, dtype: np.dtype[Any]) -> Any:
        return view if self.is_ready(view, dtype) else view.astype(dtype, order="C")

    def is_ready(self, view: Any, dtype: np.dtype[Any]) -> bool:
        return bool(view.dtype == dtype and view.flags.c_contiguous)

    def empty(self, shape: Shape, dtype: np.dtype[Any]) -> Any:
        return self._cupy.ndarray(shape, dtype)

    def address(self, view: Any) -> int:
        return int(view.data.ptr)

    def stream(self) -> int:
        return self._cupy.cuda.get_current_stream().ptr or _DEFAULT_STREAM

    def give(self, view: Any) -> Any:
        return view


class DlpackHome(Home):
    """Any other library on a GPU. It hands its arrays over on the default stream."""

    waits = True

    def __init__(self, gpu: int, origin: Any = None) -> None:
        self.gpu, self._origin = gpu, origin

    def view(self, array: Any) -> Any:
        capsule = array.__dlpack__(stream=_DEFAULT_STREAM)
        address, shape, strides, code, bits, owner = _core.from_dlpack(capsule)
        kinds = [kind for kind, each in _TYPE_CODES.items() if each == code]
        steps = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        if not kinds or any(
            n > 1 and a != b for n, a, b in zip(shape, strides, steps, strict=True)
        ):
            raise _core.ConfigError(
                "this array on the GPU must be contiguous, and hold plain numbers"
            )
        return GpuArray(address, tuple(shape), f"{kinds[0]}{bits // 8}", self.gpu, owner)

    def ready(self, view: Any, dtype: np.dtype[Any]) -> Any:
        if view.dtype != dtype:
            raise _core.ConfigError(
                f"this array on the GPU holds {view.dtype}; convert it to {dtype}"
            )
        return view

    def is_ready(self, view: Any, dtype: np.dtype[Any]) -> bool:
        return bool(view.dtype == dtype)

    def empty(self, shape: Shape, dtype: np.dtype[Any]) -> Any:
        memory = _core.GpuMemory(self.gpu, math.prod(shape) * dtype.itemsize)
        return GpuArray(memory.address, shape, dtype, self.gpu, memory)

    def address(self, view: Any) -> int:
        return int(view.address)

    def upload(self, array: Any) -> Any:
        copy = self.empty(array.shape, array.dtype)
        _core.copy(copy.address, array.ctypes.data, array.nbytes, self.gpu)
        return copy


HOST = Home()
_cupy_home = functools.cache(_CupyHome)


def _is_foreign(array: Any) -> bool:
    return not isinstance(array, np.ndarray) and hasattr(array, "__dlpack__")


def home_of(array: Any) -> Home:
    if not _is_foreign(array):
        return HOST
    cupy = sys.modules.get("cupy")
    if cupy is not None and isinstance(array, cupy.ndarray):
        return _cupy_home(array.data.device_id)
    if hasattr(array, "__array_namespace__"):
        origin = array.__array_namespace__()
    else:
        origin = sys.modules.get(type(array).__module__.partition(".")[0])
    origin = origin if hasattr(origin, "from_dlpack") else None
    kind, index = array.__dlpack_device__()
    return DlpackHome(index, origin) if kind in (_CUDA, _CUDA_MANAGED) else Home(origin)


def gpu_index(device: str) -> int:
    """-1 for "cpu", and N for "gpu:N"."""
    word, _, number = device.strip().lower().partition(":")
    if word == "cpu" or (word == "auto" and _core.gpu_count() == 0):
        return -1
    if word not in ("gpu", "auto") or not (number or "0").isdigit():
        raise _core.ConfigError(f"unknown device '{device}'; use auto, cpu, gpu or gpu:N")
    if int(number or 0) >= _core.gpu_count():
        raise _core.ConfigError(f"there is no {device}: {_core.gpu_count()} GPUs were found")
    return int(number or 0)
