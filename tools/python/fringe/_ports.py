"""A block's inputs and outputs. The class declares them, and each block has copies of its own."""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import _core
from ._arrays import Shape
from ._gpu import GpuWindow
from ._spec import Spec, storage, type_name

_WEIGHT = np.dtype(np.float32)


class Port:
    # The driver sets these.
    _host: _core.Host
    _index: int
    _name = ""
    _spec: Spec | None = None
    _place: int
    _samples: _core.Window | GpuWindow
    _weights: _core.Window | GpuWindow

    def __init__(self, doc: str) -> None:
        self.doc = doc

    @property
    def spec(self) -> Spec:
        """The stream's type, axes and labels."""
        if self._spec is None:
            raise _core.Error(
                f"'{self._name}' has no stream: it is not connected, or not yet planned"
            )
        return self._spec

    @property
    def _frames(self) -> int:
        return self._host.span(self._place)[1]

    def _settle(self, spec: _core.Spec | None, on_gpu: bool) -> None:
        self._spec = None if spec is None else Spec._of(spec)
        if self._spec is None:
            return
        self._dtype, parts = storage(self._spec.dtype)
        self._shape: Shape = self._spec.shape + parts
        if self._spec.columns and not on_gpu:
            self._dtype = np.dtype([(column.name, "f8") for column in self._spec.columns])
            self._shape = ()
        self._cells, self._run = self._spec._cells()


class Input(Port):
    """An input. Without a `dtype`, a sink gets what NumPy can hold, and any other block floats.

    `dtype` is a type, a list of them or "any"; the planner converts to the first that is exact.
    With `scaled`, quantised integers stay integers, worth `spec.scale`. An `optional` input gives
    None if it is not connected. A `held` input gives its latest frame, or none yet. `records` lets
    it take records, as an array with a field for each column.
    """

    def __init__(
        self,
        doc: str = "",
        *,
        dtype: Any = None,
        scaled: bool = False,
        optional: bool = False,
        held: bool = False,
        records: bool = False,
    ) -> None:
        super().__init__(doc)
        listed = dtype if isinstance(dtype, list | tuple) else [dtype]
        takes_any = (dtype is None and scaled) or (isinstance(dtype, str) and dtype == "any")
        self._types = [] if takes_any else None if dtype is None else [type_name(t) for t in listed]
        self._accepts = scaled, optional, records, held

    @property
    def connected(self) -> bool:
        return self._spec is not None

    def require_order(self, *axes: str) -> None:
        """For plan(): makes these the last axes, in this order."""
        self._host.require_order(self._index, axes)

    def require_finite(self) -> None:
        """For plan(): has NaN and infinity flagged before they come here."""
        self._host.require_finite(self._index)

    @property
    def first_frame(self) -> int:
        """In a step: where the span begins in its sequence."""
        return self._host.first_frame(self._index, True)

    @property
    def is_fresh(self) -> bool:
        """In a step: whether a held input's frame is new."""
        return self._host.is_fresh(self._index)

    @property
    def times(self) -> Any:
        """In a step: when each frame of the span begins, in UTC."""
        return self.spec.times(self.first_frame, self._frames)

    @property
    def weights(self) -> Any:
        """In a step: None if all is whole. Else a weight for each frame, with a length of 1 along
        the axes that share one. Leave out of any estimate what is not above 0."""
        address, phase = self._host.weights(self._index)
        if address == 0:
            return None
        runs = -(-(phase + self._frames) // self._run)
        weights = self._weights.open(address, (runs, *self._cells), _WEIGHT)
        if self._run == 1:
            return weights.copy() if hasattr(weights, "copy") else weights
        xp = np if isinstance(weights, np.ndarray) else __import__("cupy")
        return weights[(xp.arange(self._frames) + phase) // self._run]


class Output(Port):
    """An output, which is like the first input but for any `dtype` and `axes` that are given here.

    `finite` promises that finite input gives no NaN or infinity, so that nobody need look for them.
    """

    def __init__(
        self,
        doc: str = "",
        *,
        dtype: Any = None,
        axes: Mapping[str, int] | None = None,
        finite: bool = False,
    ) -> None:
        super().__init__(doc)
        self._changes: dict[str, Any] = {"dtype": dtype, "axes": axes}
        self._finite = finite

    @property
    def spec(self) -> Spec:
        """The stream's type, axes and labels, which plan() may set."""
        return super().spec

    @spec.setter
    def spec(self, spec: Spec) -> None:
        if not self._planning:
            raise _core.Error("only plan() can set an output's spec")
        self._spec = spec

    _planning = _accumulates = False
    _room = sys.maxsize  # The frames that a source has left.

    def set_ratio(self, output_frames: int, input_frames: int) -> None:
        """For plan(): so many frames come of so many."""
        self._host.set_ratio(self._index, output_frames, input_frames)

    def accumulates(self, input_frames: int) -> None:
        """For plan(): a frame comes of every so many, however many steps that takes. process()
        returns how many it has completed, and the block writes the weights."""
        self._host.accumulates(self._index, input_frames)
        self._accumulates = True

    def set_time_offset(self, input_frames: float) -> None:
        """For plan(): the output starts this much later than the input."""
        self._host.set_time_offset(self._index, input_frames)

    def mixes(self, *axes: str) -> None:
        """For plan(): the block combines or reorders along these, so a flag spreads along them."""
        for axis in axes:
            self._host.mixes(self._index, axis)

    def has_weights(self, *axes: str, inherits: bool = True) -> None:
        """For plan(): the block writes `weights`, for each place on these axes. They start as the
        inputs' weights, or as ones if it `inherits` none."""
        self._host.has_weights(self._index, sorted(axes, key=self.spec.index), 1, not inherits)

    @property
    def first_frame(self) -> int:
        """In a step: where the span begins in its sequence."""
        return self._host.first_frame(self._index, False)

    @property
    def weights(self) -> Any:
        """In a step, after has_weights(): the weights to write, with a length of 1 along the axes
        that share one. Where the input has a weight for each run of frames, so has this."""
        address, count = self._host.write_weights(self._index)
        runs = min(count // math.prod(self._cells), -(-min(self._frames, self._room) // self._run))
        return self._weights.open(address, (runs, *self._cells), _WEIGHT)

    def flag(self, where: Any) -> None:
        """In a step, after has_weights(): flags the samples at which `where` is true, and all that
        share a weight with them. It has the output's axes, each of which may have a length of 1."""
        if where.ndim != 1 + len(self._cells):
            raise ValueError(f"flag() needs {1 + len(self._cells)} axes; use keepdims=True")
        xp = np if isinstance(where, np.ndarray) else __import__("cupy")
        if xp is np and not where.any():
            return
        shared = tuple(axis for axis, size in enumerate(self._cells, 1) if size == 1)
        where, weights = where.any(shared, keepdims=True), self.weights
        if self._run > 1 and len(where) > 1:
            rest = xp.zeros((-len(where) % self._run, *where.shape[1:]), bool)
            where = xp.concatenate([where, rest]).reshape(-1, self._run, *where.shape[1:]).any(1)
        weights[...] = xp.where(where & (weights > 0), -weights, weights)


class Records(Port):
    """An output of things that the block finds, any number in a step.

    Each column is given as its unit, as `int`, or as a list of the words that it may hold:

        pulses = fringe.Records({"snr": "", "beam": int, "state": ["good", "bad"]})
    """

    def __init__(
        self, columns: Mapping[str, str | type[int] | Sequence[str]], doc: str = ""
    ) -> None:
        super().__init__(doc)
        self._columns = [
            (name, kind, False, [])
            if isinstance(kind, str)
            else (name, "", True, [])
            if isinstance(kind, type)
            else (name, "", False, list(kind))
            for name, kind in columns.items()
        ]
        self.lag = 0
        """For plan(): by how many frames a record may lie before the span that it is added in."""
        self.duration = 0
        """For plan(): how many frames a record is about."""

    def add(self, frame: float, /, **values: float | str) -> None:
        """Adds a record at this frame of the first input's sequence, or of a source's own. Behind
        other records, it is an `offset_s`."""
        if set(values) != {name for name, *_ in self._columns}:
            raise ValueError(
                f"a record needs exactly {', '.join(name for name, *_ in self._columns)}"
            )
        row = []
        for name, _, _, words in self._columns:
            if words and values[name] not in words:
                raise ValueError(f"'{name}' is one of {', '.join(words)}, not {values[name]!r}")
            row.append(words.index(str(values[name])) if words else float(values[name]))
        self._host.add_record(self._index, float(frame), row)

    def reach(self, frame: float) -> None:
        """For a source, in a step: no later record lies before this frame."""
        self._host.reach(self._index, float(frame))
