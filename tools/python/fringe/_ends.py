"""The blocks at the two ends of a pipeline that Python feeds and reads."""

import collections
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._block import Block, param
from ._ports import Input, Output
from ._span import Span, Stretch
from ._spec import Spec, storage


class Inbox:
    """The caller lends its frames and waits, so there is no queue for a drain to lose."""

    def __init__(self, spec: Spec | None = None, weight_axes: list[str] | None = None) -> None:
        self.spec, self.weight_axes = spec, weight_axes
        self.changed = threading.Condition()
        self.frames: Any = None
        self.weights: Any = None
        self.finished = self.closed = False
        self.feeder: int | None = None

    def lend(self, frames: Any, weights: Any) -> None:
        assert self.spec is not None
        dtype, parts = storage(self.spec.dtype)
        shape = self.spec.shape + parts
        if frames.shape[1:] != shape or frames.ndim == 0:
            wanted = ", ".join(map(str, ("frames", *shape)))
            raise _core.ConfigError(
                f"the feed takes arrays [{wanted}], and this one is {frames.shape}"
            )
        if not np.can_cast(frames.dtype, dtype, "safe" if dtype.kind in "iu" else "same_kind"):
            raise _core.ConfigError(
                f"the feed takes {dtype}, which cannot hold this array's {frames.dtype}"
            )
        if weights is not None:
            cells = tuple(
                n if name in (self.weight_axes or ()) else 1 for name, n in self.spec.axes.items()
            )
            for axis, size in enumerate(cells, 1):
                if size == 1 and (weights == weights.take([0], axis)).all():
                    weights = weights.take([0], axis)
            if self.weight_axes is None or any(
                n not in (1, m) for n, m in zip(weights.shape[1:], cells, strict=True)
            ):
                raise _core.ConfigError(
                    "the feed's 'weights' must list the axes that these weights differ along"
                )
            weights = np.broadcast_to(weights, (len(frames), *cells))
        with self.changed:
            self.frames, self.weights = frames if len(frames) else None, weights
            self.changed.notify_all()

    def finish(self) -> None:
        with self.changed:
            self.finished = True
            self.changed.notify_all()


def with_weights(array: Any, weights: Any, paired: bool) -> tuple[Any, Any]:
    """The bare array, and weights with as many axes as a span. What is masked becomes flagged."""
    if isinstance(array, Span):
        array, weights = array.data, array._weights if weights is None else weights
    if not hasattr(array, "__cuda_array_interface__"):
        array = (
            np.from_dlpack(array)
            if not hasattr(array, "__array__") and hasattr(array, "__dlpack__")
            else np.asanyarray(array)
        )
    shape = array.shape[: array.ndim - paired]
    if weights is not None:
        weights = np.asarray(weights, np.float32)
        if weights.ndim <= 1:
            weights = weights.reshape(-1, *[1] * (len(shape) - 1))
        if weights.ndim != len(shape) or any(
            n not in (1, m) for n, m in zip(weights.shape, shape, strict=True)
        ):
            raise _core.ConfigError(
                f"weights have each of the axes {shape} or 1 in its place, "
                f"or are one for each frame; these are {weights.shape}"
            )
        if not (np.abs(weights) <= 1).all():
            raise _core.ConfigError("a weight lies between -1 and 1")
    if np.ma.is_masked(array):
        mask = array.mask.any(-1) if paired else array.mask
        weights = np.where(mask, np.float32(-1), np.float32(1) if weights is None else weights)
    return array.data if isinstance(array, np.ma.MaskedArray) else array, weights


class Feed(Block):
    """Gives what the program passes to Pipeline.feed."""

    dtype: str = param("f32", "The type of the elements")
    axes: Any = param(None, "The axes of one frame, such as {antenna: 4, pol: 2}")
    weights: list[str] | None = param(None, "The axes that weights differ along, if any will come")
    out = Output()
    _inbox: Inbox

    def plan(self) -> None:
        box = self._inbox
        if box.spec is None:
            sizes = self.axes or {}
            if not isinstance(sizes, dict) or not all(isinstance(n, int) for n in sizes.values()):
                raise _core.ConfigError(
                    "'axes' gives the size of each axis of a frame, as in {antenna: 4}"
                )
            box.spec, box.weight_axes = Spec(self.dtype, sizes), self.weights
        self.out.spec = box.spec
        if box.weight_axes is not None:
            self.out.has_weights(*box.weight_axes, inherits=False)

    def process(self, out: Any) -> int:
        box = self._inbox
        while True:
            with box.changed:
                if box.changed.wait_for(lambda: box.frames is not None or box.finished, 0.002):
                    return self._take(out)
            # Only sleep() learns of a drain, and counts as idle.
            if not self.sleep(0.001):
                return 0

    def _take(self, out: Any) -> int:
        box = self._inbox
        count = 0 if box.frames is None else min(len(out), len(box.frames))
        if count > 0:
            out[:count] = self.xp.asarray(box.frames[:count])
            if box.weights is not None:
                weights, box.weights = box.weights[:count], box.weights[count:]
                if (weights != 1).any():
                    self.out.weights[:count] = self.xp.asarray(weights)
            box.frames = box.frames[count:] if count < len(box.frames) else None
        if box.frames is None:
            box.changed.notify_all()
            if box.finished:
                self.finish()
        return count

    def close(self) -> None:
        with self._inbox.changed:
            self._inbox.closed = True
            self._inbox.changed.notify_all()


class Outbox:
    """Holds its stream back while two spans wait, unless its reader is waiting for the run."""

    def __init__(self, waiting: set[int]) -> None:
        self.changed = threading.Condition()
        self.spans: collections.deque[Span] = collections.deque()
        self.reader = threading.get_ident()
        self.abandoned = self.closed = False
        self._waiting = waiting

    def is_full(self) -> bool:
        return len(self.spans) >= 2 and self.reader not in self._waiting


class Reader(Block):
    """Gives Pipeline.stream a copy of each span, as the ring's memory is soon used again."""

    devices = "cpu"
    x = Input(records=True)
    _outbox: Outbox

    def process(self, x: NDArray[Any]) -> None:
        box = self._outbox
        if box.abandoned or len(x) == 0:
            return
        span = Span(x.copy(), self.x.weights, [Stretch(self.x.spec, self.x.first_frame, len(x))])
        with box.changed:
            while box.is_full() and self.sleep(0):
                box.changed.wait(0.02)
            if not box.abandoned:
                box.spans.append(span)
            box.changed.notify_all()

    def close(self) -> None:
        with self._outbox.changed:
            self._outbox.closed = True
            self._outbox.changed.notify_all()


class RawReader(Reader):
    x = Input(dtype="any", scaled=True, records=True)


class Collector(Block):
    """Gathers a whole stream. Where its length is known, each span is copied just once."""

    devices = "cpu"
    x = Input(records=True)

    def prepare(self) -> None:
        self._data = np.empty((self.x.spec.frames or 0, *self.x._shape), self.x._dtype)
        self._count = 0
        self._weights: list[tuple[int, NDArray[np.float32]]] = []
        self._stretches: list[Stretch] = []

    def process(self, x: NDArray[Any]) -> None:
        spec, first = self.x.spec, self.x.first_frame
        last = self._stretches[-1] if self._stretches else None
        if last and last.spec is spec and last.first + last.frames == first:
            self._stretches[-1] = last._replace(frames=last.frames + len(x))
        else:
            if last and (difference := last.spec._own.difference(spec._own)):
                raise _core.Error(
                    f"parts of the result differ in {difference}; read them with Pipeline.stream"
                )
            if last and last.spec._own.scale != spec._own.scale:
                raise _core.Error(
                    "the scale of the integers changes; leave out 'raw', or use Pipeline.stream"
                )
            self._stretches.append(Stretch(spec, first, len(x)))
        end = self._count + len(x)
        if end > len(self._data):
            self._data.resize((end + end // 2, *x.shape[1:]), refcheck=False)
        self._data[self._count : end] = x
        if (weights := self.x.weights) is not None:
            self._weights.append((self._count, weights))
        self._count = end

    def result(self) -> Span:
        self._data.resize((self._count, *self._data.shape[1:]), refcheck=False)
        weights = np.ones((self._count, *self.x._cells), np.float32)
        for first, part in self._weights:
            weights[first : first + len(part)] = part
        return Span(
            self._data,
            weights if self._weights else None,
            self._stretches or [Stretch(self.x.spec, 0, 0)],
        )


class RawCollector(Collector):
    x = Input(dtype="any", scaled=True, records=True)
