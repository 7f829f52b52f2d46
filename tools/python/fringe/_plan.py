"""What plans share: each is made for the arrays that it meets, and kept while they stay alike."""

import math
import sys
import threading
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

import numpy as np

from . import _core
from ._arrays import DlpackHome, Home, Shape, gpu_index, home_of

Native = TypeVar("Native")
Linear = TypeVar("Linear", _core.Nufft, _core.Propagation)
Work = Callable[[int, int, int], object]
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
        self._recent: dict[bool, Callable[[Any, Any], Any]] = {}  # Under True, the adjoint's.

    def _made_for(self, home: Home, key: Hashable, make: Callable[[_core.Queue], Native]) -> Native:
        """With the lock held: the C++ plan for arrays that live there, and that `key` describes."""
        gpu = home.gpu if self._gpu is None else self._gpu
        if self._key != (gpu, key):
            if home.gpu not in (-1, gpu):
                raise _core.ConfigError(
                    f"the array is on gpu:{home.gpu}, which is not the plan's device"
                )
            self._key = None
            self._recent.clear()
            vars(self).pop("_native", None)
            self._queue, self._where = _core.Queue(gpu, self._threads), gpu
            self._native = make(self._queue)
            self._key = (gpu, key)
        return self._native

    def _again(self, array: Any, out: Any, adjoint: bool = False) -> Any:
        """Repeats the last call if these are CuPy arrays like its own; else returns None. The usual
        checks take longer than a small transform does on a GPU."""
        with self._lock:
            repeat = self._recent.get(adjoint)
            return repeat and repeat(array, out)

    def _call(
        self,
        home: Home,
        array: Any,
        out: Any,
        shape: Shape,
        dtype: np.dtype[Any],
        work: Work,
        adjoint: bool | None = None,
    ) -> Any:
        """Calls `work(stream, input's address, result's address)`, and returns the result.

        With `adjoint` given, `_again` may repeat that for other arrays.
        """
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
            elif home.gpu >= 0 and adjoint is not None:
                self._recent[adjoint] = _repeater(home, array, shape, dtype, work)
        else:
            staging = DlpackHome(self._where)
            copy, room = staging.upload(array), staging.empty(shape, dtype)
            work(staging.stream(), copy.address, room.address)
            self._queue.synchronize()
            _core.copy(end, room.address, result.nbytes, self._where)
        return home.give(result) if out is None else out


class LinearPlan(Plan[Linear]):
    """A complex linear map of an array's last axes. Any in front of those are a batch."""

    def _precision(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        raise NotImplementedError

    def _shapes(self) -> tuple[Shape, Shape]:
        """What one transform takes and gives."""
        raise NotImplementedError

    def _plan(self, home: Home, dtype: np.dtype[Any], batch: int) -> Linear:
        raise NotImplementedError

    def _run(self, array: Any, out: Any, adjoint: bool) -> Any:
        if (result := self._again(array, out, adjoint)) is not None:
            return result
        home = home_of(array)
        view = home.view(array)
        dtype = self._precision(view.dtype)
        with self._lock:
            shapes = self._shapes()
            taken, given = shapes[adjoint], shapes[not adjoint]
            batch = view.shape[: -len(taken)]
            if batch + taken != view.shape:
                raise _core.ConfigError(
                    f"the array's shape must end in {taken}; it is {view.shape}"
                )
            count = math.prod(batch)
            inputs, outputs = count * math.prod(taken), count * math.prod(given)
            plan = self._plan(home, dtype, count)
            return self._call(
                home,
                home.ready(view, dtype),
                out,
                batch + given,
                dtype,
                lambda stream, x, to: plan.execute(stream, x, inputs, to, outputs, adjoint),
                adjoint,
            )

    def execute(self, array: Any, out: Any = None) -> Any:
        """Transforms the last axes. Any in front of those are a batch."""
        return self._run(array, out, False)

    __call__ = execute

    def adjoint(self, array: Any, out: Any = None) -> Any:
        """The conjugate transpose."""
        return self._run(array, out, True)


def _repeater(
    home: Home, like: Any, shape: Shape, dtype: np.dtype[Any], work: Work
) -> Callable[[Any, Any], Any]:
    kind, stream, size = sys.modules["cupy"].ndarray, home.stream, like.nbytes
    taken, given = (like.shape, like.dtype, home.gpu, True), (shape, dtype, home.gpu, True)

    def traits(x: Any) -> object:
        return type(x) is kind and (x.shape, x.dtype, x.data.device_id, x.flags.c_contiguous)

    def repeat(array: Any, out: Any) -> Any:
        if traits(array) != taken:
            return None
        start = array.data.ptr
        if out is None:
            out = kind(shape, dtype)
        elif traits(out) != given or -out.nbytes < out.data.ptr - start < size:
            return None
        work(stream(), start, out.data.ptr)
        return out

    return repeat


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


def choose(word: str, words: tuple[str, ...], what: str) -> int:
    if word not in words:
        raise _core.ConfigError(f"unknown {what} '{word}'; use one of {', '.join(words)}")
    return words.index(word)
