"""Non-uniform FFTs on arrays: `NufftPlan`, and the functions of the `finufft` package.

`from fringe import nufft as finufft` runs that package's examples, on either device.
"""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._arrays import Home, Shape, home_of
from ._plan import COMPLEX64, COMPLEX128, LinearPlan, choose, is_double, precision


class NufftPlan(LinearPlan[_core.Nufft]):
    """With points x in radians, of period 2 pi, and modes k that ascend from -(N // 2):

        type 1:  F[k] = sum over j of c[j] exp(sign i k.x[j])
        type 2:  c[j] = sum over k of F[k] exp(sign i k.x[j])
        type 3:  f[k] = sum over j of c[j] exp(sign i s[k].x[j]), for any points x and targets s

    `modes` has one to three sizes. `sign` is -1 for type 2 and +1 for the others, unless given.
    `mode_order="fft"` starts the modes at 0, as FINUFFT's `modeord=1` does. With `grid_only`,
    type 1 only spreads onto a grid of the size `modes`, whose cell k lies at 2 pi k / N, and type 2
    only interpolates from it.

    The device and the precision are those of the arrays, unless `device` and `dtype` say otherwise.
    `batch` is how many transforms a call usually makes; any number works.
    """

    def __init__(
        self,
        type: int,
        modes: int | Sequence[int] = (),
        *,
        tolerance: float = 1e-6,
        sign: int | None = None,
        mode_order: Literal["ascending", "fft"] = "ascending",
        grid_only: bool = False,
        batch: int = 1,
        dtype: Any = None,
        device: str | None = None,
        threads: int = 0,
    ) -> None:
        super().__init__(device, threads)
        self.type = type
        self.modes = tuple(int(size) for size in np.atleast_1d(modes))
        self._dtype = precision(dtype)
        self._needs_double = tolerance < 1e-7
        sign = (-1 if type == 2 else 1) if sign is None else sign
        fft_order = choose(mode_order, ("ascending", "fft"), "mode order") == 1
        self._options: Callable[[int, int], _core.NufftOptions] = lambda dimensions, usual: (
            _core.NufftOptions(
                type, self.modes, dimensions, tolerance, sign, usual, fft_order, grid_only
            )
        )
        self._batch = batch
        self._lists: dict[bool, tuple[Home, Any]] = {}  # The points, and under True the targets.
        double = self._needs_double if self._dtype is None else self._dtype == COMPLEX128
        self._options(len(self.modes) or 1, batch).check(double)

    def set_points(self, *points: Any) -> "NufftPlan":
        """Takes one array [count, dimensions], or an array for each dimension. Returns the plan."""
        return self._place(points, False)

    def set_targets(self, *targets: Any) -> "NufftPlan":
        """The same for the frequencies of type 3."""
        if self.type != 3:
            raise _core.ConfigError("only a NUFFT of type 3 has targets")
        return self._place(targets, True)

    def _place(self, columns: Sequence[Any], targets: bool) -> "NufftPlan":
        home, table = _coordinates(columns)
        dimensions = table.shape[1] if len(table.shape) > 1 else 1
        if len(table.shape) > 2 or dimensions != (len(self.modes) or min(dimensions, 3)):
            raise _core.ConfigError(
                f"coordinates are [count, {len(self.modes) or 'dimensions'}], "
                f"and these are {table.shape}"
            )
        with self._lock:
            self._recent.clear()
            self._lists[targets] = home, table
            try:
                if self._key and self.type != 3 and home.gpu in (-1, self._where):
                    self._hand_over(self._native, False)
                else:
                    self._key = None
                    if len(self._lists) == (2 if self.type == 3 else 1):
                        self._plan(home, self._precision(table.dtype), self._batch)
            except BaseException:
                self._key = None
                del self._lists[targets]
                raise
        return self

    def _hand_over(self, plan: _core.Nufft, targets: bool) -> None:
        home, table = self._lists[targets]
        if home.gpu not in (-1, self._where):
            raise _core.ConfigError(f"the points are on gpu:{home.gpu}, so the values must be too")
        plan.place(
            home.stream(),
            home.address(table),
            math.prod(table.shape),
            is_double(table.dtype),
            targets,
        )

    def _precision(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        if self._dtype is not None:
            return self._dtype
        return COMPLEX128 if self._needs_double or is_double(dtype) else COMPLEX64

    def _plan(self, home: Home, dtype: np.dtype[Any], batch: int) -> _core.Nufft:
        def make(queue: _core.Queue) -> _core.Nufft:
            dimensions = {math.prod(table.shape[1:]) for _, table in self._lists.values()}
            if len(dimensions) > 1:
                raise _core.ConfigError("the points and the targets differ in their dimensions")
            plan = _core.Nufft(
                queue, self._options(dimensions.pop(), self._batch), dtype == COMPLEX128
            )
            for targets in self._lists:
                self._hand_over(plan, targets)
            return plan

        self._batch = max(self._batch, batch)
        return self._made_for(home, (dtype, self._batch), make)

    def _shapes(self) -> tuple[Shape, Shape]:
        if len(self._lists) < (2 if self.type == 3 else 1):
            raise _core.ConfigError(f"set the points{' and targets' * (self.type == 3)} first")
        points = self._lists[False][1].shape[:1]
        others = self._lists[True][1].shape[:1] if self.type == 3 else self.modes
        return (others, points) if self.type == 2 else (points, others)

    def kernel_transform(self, radians_per_cell: ArrayLike) -> NDArray[np.float64]:
        """With `grid_only` and a `dtype`: what spreading multiplies a mode by, along one axis."""
        if self._dtype is None:
            raise _core.ConfigError("the kernel depends on the precision; give the plan a 'dtype'")
        at = np.asarray(radians_per_cell, float)
        found = self._options(len(self.modes), 1).kernel_transform(
            self._dtype == COMPLEX128, at.ravel().tolist()
        )
        return np.reshape(found, at.shape)


def _coordinates(columns: Sequence[Any]) -> tuple[Home, Any]:
    """A table that the plan may keep, since it is made again for another device or precision."""
    home = home_of(columns[0] if columns else None)
    views = [home.view(column) for column in columns if home_of(column).gpu == home.gpu]
    shapes = {tuple(view.shape) for view in views}
    if (
        len(views) < len(columns)
        or len(shapes) != 1
        or not (shape := shapes.pop())
        or (len(views) > 1 and shape[1:])
    ):
        raise _core.ConfigError(
            "give one array [count, dimensions], or like arrays [count] on one device"
        )
    if any(view.dtype.kind == "c" for view in views):
        raise _core.ConfigError("coordinates must be real")
    dtype = np.dtype("f8" if any(is_double(view.dtype) for view in views) else "f4")
    if home.waits:
        if len(views) > 1:
            raise _core.ConfigError("stack these coordinates into one array [count, dimensions]")
        return home, home.ready(views[0], dtype)
    xp = np if home.gpu < 0 else sys.modules["cupy"]
    return home, xp.array(views[0], dtype, order="C") if len(views) == 1 else home.ready(
        xp.stack(views, 1), dtype
    )


# FINUFFT's options that only tune its speed or its messages.
_TUNING = ("debug", "spread_debug", "showwarn", "fftw", "spread_sort", "spread_kerevalmeth",
           "spread_kerpad", "upsampfac", "spread_thread", "maxbatchsize", "spread_nthr_atomic",
           "spread_max_sp_size", "chkbnds", "allow_tol_too_small")  # fmt: skip


class Plan:
    """A NufftPlan under the names of `finufft.Plan`."""

    def __init__(
        self,
        nufft_type: int,
        n_modes_or_dim: int | Sequence[int],
        n_trans: int = 1,
        eps: float = 1e-6,
        isign: int | None = None,
        dtype: Any = "complex128",
        *,
        modeord: int = 0,
        spreadinterponly: int = 0,
        nthreads: int = 0,
        device: str | None = None,
        **tuning: Any,
    ) -> None:
        if unknown := sorted(set(tuning) - set(_TUNING)):
            raise _core.ConfigError(f"unknown option '{unknown[0]}'")
        self._plan = NufftPlan(
            nufft_type,
            () if nufft_type == 3 else n_modes_or_dim,
            # FINUFFT does its best with a tolerance that the precision cannot meet.
            tolerance=max(eps, 1e-14 if precision(dtype) == COMPLEX128 else 1e-7)
            if eps > 0
            else eps,
            sign=None if isign is None else 1 if isign >= 0 else -1,
            mode_order="fft"
            if modeord and nufft_type != 3 and not spreadinterponly
            else "ascending",
            grid_only=bool(spreadinterponly),
            batch=n_trans,
            dtype=dtype,
            device=device,
            threads=nthreads,
        )

    def setpts(
        self,
        x: Any = None,
        y: Any = None,
        z: Any = None,
        s: Any = None,
        t: Any = None,
        u: Any = None,
    ) -> None:
        self._plan._recent.clear()
        self._plan._lists.clear()
        self._plan.set_points(*(each for each in (x, y, z) if each is not None))
        if self._plan.type == 3:
            self._plan.set_targets(*(each for each in (s, t, u) if each is not None))

    def execute(self, data: Any, out: Any = None) -> Any:
        return self._plan.execute(data, out)

    def execute_adjoint(self, data: Any, out: Any = None) -> Any:
        return self._plan.adjoint(data, out)


def _simple(dimensions: int, kind: int) -> Callable[..., Any]:
    points, targets = ["x", "y", "z"][:dimensions], ["s", "t", "u"][:dimensions]
    rest = {1: ["c", "n_modes"], 2: ["f"], 3: ["c", *targets]}[kind]
    names = [*points, *rest, "out", "eps", "isign"]

    def transform(*arguments: Any, **options: Any) -> Any:
        given = dict(zip(names, arguments, strict=False))
        if len(arguments) > len(names) or given.keys() & options.keys():
            raise TypeError(f"{transform.__name__} takes {', '.join(names)}")
        given |= options
        values, out = given.pop(rest[0]), given.pop("out", None)
        view = home_of(values).view(values)
        modes = given.pop("n_modes", None)
        if kind != 1 or modes is None:
            modes = tuple((view if kind != 1 or out is None else out).shape[-dimensions:])
            if kind == 1 and out is None:
                raise _core.ConfigError("give 'n_modes', or 'out'")
        lists = {name: given.pop(name) for name in points + (targets if kind == 3 else [])}
        batch = math.prod(view.shape[: -dimensions if kind == 2 else -1])
        sizes = (int(modes),) * dimensions if np.ndim(modes) == 0 else modes
        plan = Plan(kind, sizes, max(batch, 1), dtype=precision(view.dtype), **given)
        plan.setpts(**lists)
        return plan.execute(values, out)

    transform.__name__ = transform.__qualname__ = f"nufft{dimensions}d{kind}"
    transform.__doc__ = f"Type {kind} in {dimensions}D, as in finufft: ({', '.join(names)})."
    return transform


nufft1d1, nufft1d2, nufft1d3 = _simple(1, 1), _simple(1, 2), _simple(1, 3)
nufft2d1, nufft2d2, nufft2d3 = _simple(2, 1), _simple(2, 2), _simple(2, 3)
nufft3d1, nufft3d2, nufft3d3 = _simple(3, 1), _simple(3, 2), _simple(3, 3)
