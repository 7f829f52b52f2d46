"""What plans share: each is made for the arrays that it meets, and kept while they stay alike."""

import math
import threading
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

import numpy as np

from . import _core
from ._arrays import DlpackHome, Home, Shape, gpu_index, home_of

Native = TypeVar("Native")
COMPLEX64, COMPLEX128 = np.dtype(np.complex64), np.dtype(np.complex128)


def is_double(dtype: np.dtype[Any]) -> bool:
    """Whether values of this type need double precision."""
    if dtype.kind not in "biufc":
        raise _core.ConfigError(f"a plan takes numbers, not {dtype}")
    return dtype.itemsize > {"c": 8, "f": 4}.get(dtype.kind, 2)


def precision(dtype: Any) -> np.dtype[Any] | None:
    """A plan's `dtype`, as one of the two complex types."""
    if dtype is None:
        return None
    named = {"cf32": "c8", "cf64": "c16"}.get(str(dtype), dtype)
    return COMPLEX128 if is_double(np.dtype(named)) else COMPLEX64


class Plan(Generic[Native]):
    def __init__(self, device: str | None, threads: int) -> None:
        self._gpu = None if device is None else gpu_index(device)
        self._threads = threads
        self._key: Hashable = None
        self._native: Native
        self._queue: _core.Queue
        self._lock = threading.RLock()

    def _made_for(self, home: Home, key: Hashable, make: Callable[[_core.Queue], Native]) -> Native:
        """With the lock held: the C++ plan for arrays that live there, and that `key` describes."""
        gpu = home.gpu if self._gpu is None else self._gpu
        if self._key != (gpu, key):
            if home.gpu not in (-1, gpu):
                raise _core.ConfigError(
                    f"the array is on gpu:{home.gpu}, which is not the plan's device"
                )
            self._key = None
            vars(self).pop("_native", None)
            self._queue, self._where = _core.Queue(gpu, self._threads), gpu
            self._native = make(self._queue)
            self._key = (gpu, key)
        return self._native

    def _call(
        self,
        home: Home,
        array: Any,
        out: Any,
        shape: Shape,
        dtype: np.dtype[Any],
        work: Callable[[int, int, int], object],
    ) -> Any:
        """Calls `work(stream, input's address, result's address)`, and returns the result."""
        start = home.address(array)
        if out is None:
            result = home.empty(shape, dtype)
            end = home.address(result)
        else:
            result, end = _checked(home, out, shape, dtype)
            size = math.prod(array.shape) * array.dtype.itemsize
            if start < end + math.prod(shape) * dtype.itemsize and end < start + size:
                raise _core.ConfigError("'out' must not overlap the input")
        if home.gpu == self._where:
            work(home.stream(), start, end)
            if home.waits:
                self._queue.synchronize()
        else:
            staging = DlpackHome(self._where)
            copy, room = staging.upload(array), staging.empty(shape, dtype)
            work(staging.stream(), copy.address, room.address)
            self._queue.synchronize()
            _core.copy(end, room.address, result.nbytes, self._where)
        return home.give(result) if out is None else out


def _checked(home: Home, out: Any, shape: Shape, dtype: np.dtype[Any]) -> tuple[Any, int]:
    own = home_of(out)
    if own.gpu != home.gpu or not hasattr(out, "__dlpack__"):
        raise _core.ConfigError("'out' must be an array on the same device as the input")
    if own.gpu >= 0 and own.waits != home.waits:
        raise _core.ConfigError("'out' must be an array of the same library as the input")
    view = own.view(out)
    writeable = view is not out or not isinstance(view, np.ndarray) or view.flags.writeable
    if view.shape != shape or not own.is_ready(view, dtype) or not writeable:
        raise _core.ConfigError(
            f"'out' must be a contiguous, writeable {dtype} array of the shape {shape}; "
            f"it is {view.dtype} {view.shape}"
        )
    return view, own.address(view)


def batch_of(shape: Shape, last: Shape, what: str) -> Shape:
    """The axes in front of `last`, which the shape must end in."""
    if shape[max(0, len(shape) - len(last)) :] != last:
        raise _core.ConfigError(f"the array's shape must end in {last}, for {what}; it is {shape}")
    return shape[: len(shape) - len(last)]


def choose(word: str, words: tuple[str, ...], what: str) -> int:
    if word not in words:
        raise _core.ConfigError(f"unknown {what} '{word}'; use one of {', '.join(words)}")
    return words.index(word)
