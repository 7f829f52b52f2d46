"""The correlator, the filter bank and the propagator, on arrays."""

import math
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import Home, Shape, home_of
from ._plan import COMPLEX64, COMPLEX128, LinearPlan, Plan, choose, is_double, precision
from ._spec import type_name
from ._values import to_value

_NOTHING = (0,)


class Correlator(Plan[_core.Correlator]):
    """Averages conj(x[a1, p]) * x[a2, q] over time, for a1 <= a2.

    Voltages are [time, channel, antenna, pol]: complex; or int8 with a last axis for the two parts;
    or uint8 that holds two 4-bit parts. Integers are summed exactly. Visibilities are complex64
    [channel, baseline, product], with the baselines in the order of `numpy.triu_indices`.

    `precision` is how a GPU multiplies floats. The work is done where the arrays are, unless
    `device` says otherwise.
    """

    def __init__(
        self,
        *,
        precision: Literal["fp16", "fp32"] = "fp16",
        device: str | None = None,
        threads: int = 0,
    ) -> None:
        super().__init__(device, threads)
        self._fp32 = choose(precision, ("fp16", "fp32"), "precision") == 1
        self._last: tuple[Home, Shape, str] | None = None

    def _take(self, voltages: Any) -> tuple[Home, Any]:
        home = home_of(voltages)
        view = home.view(voltages)
        shape = tuple(view.shape)
        if view.dtype.kind == "c" and len(shape) == 4:
            name, view = "cf32", home.ready(view, COMPLEX64)
        elif (view.dtype, len(shape), shape[4:]) in ((np.int8, 5, (2,)), (np.uint8, 4, ())):
            name, view = "ci8" if shape[4:] else "ci4", home.ready(view, view.dtype)
        else:
            raise _core.ConfigError(
                "voltages are [time, channel, antenna, pol] of complex numbers, of uint8 for "
                f"4 bits, or of int8 with a last axis of 2; these are {view.dtype} {shape}"
            )
        frame = shape[1:4]
        if (
            self._last
            and self.frames
            and (self._last[0].gpu, *self._last[1:]) != (home.gpu, frame, name)
        ):
            raise _core.ConfigError(
                "these voltages are unlike the integration's; finish() it first"
            )
        gulp = min(4096, max(256, shape[0]))
        self._made_for(
            home,
            (frame, name),
            lambda queue: _core.Correlator(queue, frame, name, gulp, self._fp32),
        )
        self._last = home, frame, name
        return home, view

    @property
    def frames(self) -> int:
        """How many have been added to the integration."""
        return self._native.frames() if self._key else 0

    def add(self, voltages: Any) -> None:
        """Adds frames to the integration."""
        with self._lock:
            self._recent.clear()
            home, view = self._take(voltages)
            self._call(
                home,
                view,
                None,
                _NOTHING,
                COMPLEX64,
                lambda stream, x, _: self._native.add(stream, x, len(view)),
            )

    def finish(self, voltages: Any = None, out: Any = None) -> Any:
        """Adds any last frames, returns the means, and starts a new integration."""
        with self._lock:
            if voltages is not None:
                home, view = self._take(voltages)
            elif self._last:
                home, view = self._last[0], self._last[0].empty(_NOTHING, COMPLEX64)
            if not self._last or self.frames + len(view) == 0:
                raise _core.ConfigError("the integration has no frames; add() some first")
            native, frames = self._native, len(view)
            channels, antennas, pols = self._last[1]
            shape = (channels, antennas * (antennas + 1) // 2, pols * pols)
            return self._call(
                home,
                view,
                out,
                shape,
                COMPLEX64,
                lambda stream, x, to: native.finish(stream, x, frames, to),
                False if frames else None,
            )

    def execute(self, voltages: Any, out: Any = None) -> Any:
        """The visibilities of these voltages alone."""
        if (result := self._again(voltages, out)) is not None:
            return result
        with self._lock:
            if self.frames:
                raise _core.ConfigError("an integration is under way; finish() it first")
            return self.finish(voltages, out)

    __call__ = execute


class FilterBank(Plan[_core.FilterBank]):
    """A polyphase filter bank, from samples [time, ...] to complex64 spectra [time, channel, ...].

    A spectrum comes of every `channels` complex samples, or twice as many real ones, and needs
    `taps` times that. The channels of complex samples ascend from the most negative frequency. The
    work is done where the arrays are, unless `device` says otherwise.
    """

    def __init__(
        self,
        channels: int,
        taps: int = 16,
        window: Literal["hann", "hamming", "blackman", "none"] = "hann",
        *,
        device: str | None = None,
        threads: int = 0,
    ) -> None:
        super().__init__(device, threads)
        if min(channels, taps) < 1:
            raise _core.ConfigError("'channels' and 'taps' must be at least 1")
        self.channels, self.taps = int(channels), int(taps)
        self._window = choose(window, ("hann", "hamming", "blackman", "none"), "window")

    def _options(self, dtype: Any, inputs: int) -> _core.FilterBankOptions:
        return _core.FilterBankOptions(
            self.channels, self.taps, self._window, type_name(dtype), inputs
        )

    def filter(self, real: bool = False) -> NDArray[np.float64]:
        """The filter's coefficients, for complex samples or for real ones."""
        return np.array(self._options("f32" if real else "cf32", 1).filter())

    def execute(self, samples: Any, out: Any = None) -> Any:
        """Every whole spectrum of the samples."""
        if (result := self._again(samples, out)) is not None:
            return result
        home = home_of(samples)
        view = home.view(samples)
        dtype = view.dtype.newbyteorder("=")
        if dtype.char not in "bhfdFD":
            dtype = np.dtype("f8" if is_double(dtype) else "f4")
        view = home.ready(view, dtype)
        stride = self.channels * (1 if dtype.kind == "c" else 2)
        length, *others = view.shape or (0,)
        count, inputs = length // stride - self.taps + 1, math.prod(others)
        if count < 1 or inputs < 1:
            raise _core.ConfigError(
                f"a spectrum needs {stride * self.taps} samples along the first axis, "
                f"and the shape is {view.shape}"
            )
        with self._lock:
            bank = self._made_for(
                home,
                (dtype, inputs),
                lambda queue: _core.FilterBank(queue, self._options(dtype, inputs)),
            )
            return self._call(
                home,
                view,
                out,
                (count, self.channels, *others),
                COMPLEX64,
                lambda stream, x, to: bank.run(stream, x, count, to),
                False,
            )

    __call__ = execute

    def adjoint(self, spectra: Any, real: bool = False) -> Any:
        """The conjugate transpose, for NumPy or CuPy. `real` says what the samples were."""
        home = home_of(spectra)
        spectra = home.view(spectra)
        if home.waits or spectra.shape[1:2] != (self.channels,):
            raise _core.ConfigError(
                f"spectra are a NumPy or CuPy array [time, {self.channels}, ...]"
            )
        xp = np if home.gpu < 0 else sys.modules["cupy"]
        stride = self.channels * (2 if real else 1)
        spectra = spectra if real else xp.fft.ifftshift(spectra, 1)
        waves = xp.fft.ifft(spectra, stride, axis=1, norm="forward")
        waves = (waves.real if real else waves).astype("f4" if real else "c8")
        taps = self.filter(real).astype("f4").reshape(self.taps, stride, *[1] * (waves.ndim - 2))
        samples = xp.zeros((len(waves) + self.taps - 1, *waves.shape[1:]), waves.dtype)
        for tap, factors in enumerate(xp.asarray(taps)):
            samples[tap : tap + len(waves)] += waves * factors
        return home.give(samples.reshape(-1, *waves.shape[2:]))


def _quantities(values: Any, kind: str) -> tuple[list[float], Shape]:
    """One quantity or a list of them in SI units, and the axis that a list adds."""
    value = to_value(values)
    items = value.items() if value.kind == "list" else [value]
    return [each.read_as(kind) for each in items], (len(items),) if value.kind == "list" else ()


class PropagationPlan(LinearPlan[_core.Propagation]):
    """Carries scalar waves of this `shape`, one or two sizes, to a parallel plane.

    Lengths are in metres, or text such as "633 nm". `tilt` has an angle for each axis, in radians
    or as text such as "10 deg". Fields are [..., *shape]. A list of wavelengths, and then a list of
    distances, each add an axis in front of the shape. With `field_per_wavelength` the fields have
    the first of those too. The adjoint sums over the axes that were added.

    The device and the precision are those of the arrays, unless `device` and `dtype` say otherwise.
    """

    def __init__(
        self,
        shape: int | Sequence[int],
        extent: Any,
        wavelength: Any,
        distance: Any,
        method: Literal[
            "angular_spectrum", "fresnel", "fraunhofer", "scalable", "shifted"
        ] = "angular_spectrum",
        *,
        tilt: Any = (),
        padding: bool = True,
        band_limit: bool = True,
        field_per_wavelength: bool = False,
        dtype: Any = None,
        device: str | None = None,
        threads: int = 0,
    ) -> None:
        super().__init__(device, threads)
        self.shape = tuple(int(size) for size in np.atleast_1d(shape))
        self._dtype = precision(dtype)
        methods = ("angular_spectrum", "fresnel", "fraunhofer", "scalable", "shifted")
        wavelengths, colours = _quantities(wavelength, "length")
        distances, planes = _quantities(distance, "length")
        listed = isinstance(tilt, list | tuple) or np.ndim(tilt) > 0
        angles = [
            f"{float(a)!r} rad" if isinstance(a, int | float | np.number) else a
            for a in (tilt if listed else [tilt])
        ]
        if field_per_wavelength and not colours:
            raise _core.ConfigError("'field_per_wavelength' needs a list as 'wavelength'")
        lengths = (self.shape, _quantities(extent, "length")[0], wavelengths, distances)
        way = (choose(method, methods, "method"), padding, band_limit)
        tilts = _quantities(angles, "angle")[0]
        self._options: Callable[[int], _core.PropagationOptions] = lambda batch: (
            _core.PropagationOptions(*lengths, *way, batch, tilts, field_per_wavelength)
        )
        self._ends = (
            (*(colours if field_per_wavelength else ()), *self.shape),
            (*colours, *planes, *self.shape),
        )
        options = self._options(1)
        self.output_extent = tuple(options.output_extent())
        """The width of the planes along each axis, in metres."""
        self.output_coordinates = tuple(
            centre + (np.arange(size) - size // 2) * width / size
            for size, width, centre in zip(
                self.shape, self.output_extent, options.output_center(), strict=True
            )
        )
        """Where the planes' samples lie along each axis, in metres."""
        if warning := options.sampling_warning():
            warnings.warn(warning, stacklevel=2)

    def _precision(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        if self._dtype is not None:
            return self._dtype
        return COMPLEX128 if is_double(dtype) else COMPLEX64

    def _shapes(self) -> tuple[Shape, Shape]:
        return self._ends

    def _plan(self, home: Home, dtype: np.dtype[Any], batch: int) -> _core.Propagation:
        return self._made_for(
            home,
            dtype,
            lambda queue: _core.Propagation(
                queue, self._options(max(batch, 1)), dtype == COMPLEX128
            ),
        )
