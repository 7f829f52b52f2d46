"""The correlator, filter bank, NUFFT and propagator on arrays, against float64 definitions."""

import textwrap

import numpy as np
import pytest
from package import SPIN, error, fringe, library, noise


class Foreign:
    """An array of a library that Fringe knows only through DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def visibilities(x):
    first, second = np.triu_indices(x.shape[2])
    products = np.einsum("tcbp,tcbq->cbpq", x[:, :, first].conj(), x[:, :, second].astype(complex))
    return products.reshape(*products.shape[:2], -1) / len(x)


def assert_adjoint(forward, adjoint, u, xp, bound):
    image = forward(xp.asarray(u))
    v = xp.asarray(noise(*image.shape, dtype=image.dtype, seed=2))
    left, right = complex(xp.vdot(v, image)), complex(xp.vdot(adjoint(v), xp.asarray(u)))
    assert abs((left.real if u.dtype.kind == "f" else left) / right - 1) < bound


def test_the_correlator_takes_floats_bytes_and_nibbles(device):
    xp = library(device)
    parts = np.random.default_rng(1).integers(-7, 8, (300, 3, 5, 2, 2)).astype(np.int8)
    x = parts @ [1, 1j]
    nibbles = (parts[..., 0] << 4 | parts[..., 1] & 15).view(np.uint8)
    correlator = fringe.Correlator()
    for voltages in map(xp.asarray, (parts, nibbles, x)):
        found = correlator(voltages)
        assert isinstance(found, xp.ndarray)
        assert error(found, visibilities(x)) < 1e-6
        correlator.add(voltages[:101])
        correlator.add(voltages[101:])
        with pytest.raises(fringe.ConfigError, match="finish"):
            correlator.add(voltages[:, :2])
        assert error(correlator.finish(), visibilities(x)) < 1e-6
    assert error(fringe.Correlator(device=device)(parts), visibilities(x)) < 1e-6


@pytest.mark.parametrize("dtype", ["int8", "float32", "complex64", "complex128"])
def test_the_filter_bank_follows_its_definition_and_has_an_adjoint(device, dtype):
    xp, real = library(device), "complex" not in dtype
    x = (20 * noise(700, 3, dtype="f8" if real else "c16")).astype(dtype)
    bank, stride = fringe.FilterBank(16, taps=4), 32 if real else 16
    channels = np.arange(16) - (0 if real else 8)
    matrix = bank.filter(real) * np.exp(
        -2j * np.pi * np.outer(channels, np.arange(4 * stride)) / stride
    )
    expected = np.array([matrix @ x[m * stride :][: 4 * stride] for m in range(700 // stride - 3)])
    assert error(bank(xp.asarray(x)), expected) < 1e-6
    whole = x[: 20 * stride].astype("f4" if real else "c8")
    assert_adjoint(bank, lambda v: bank.adjoint(v, real), whole, xp, 1e-4)


def direct(points, modes, order):
    axes = [np.fft.fftfreq(n, 1 / n) if order == "fft" else np.arange(n) - n // 2 for n in modes]
    return np.exp(1j * np.stack(np.meshgrid(*axes, indexing="ij"), -1) @ points.T)


@pytest.mark.parametrize("order", ["ascending", "fft"])
@pytest.mark.parametrize("modes", [(21,), (8, 11), (5, 6, 7)], ids=len)
def test_the_nufft_and_its_block_keep_either_order_of_modes(device, modes, order):
    xp = library(device)
    points = noise(40, len(modes), dtype="f8")
    matrix, c, f = direct(points, modes, order), noise(2, 3, 40), noise(*modes, dtype="c16")
    plan = fringe.NufftPlan(1, modes, mode_order=order).set_points(xp.asarray(points))
    expected = np.inner(c, matrix)
    assert error(plan(xp.asarray(c)), expected) < 1e-5
    assert error(plan.adjoint(xp.asarray(f)), np.tensordot(f, matrix.conj(), len(modes))) < 1e-5
    block = {"block": "nufft", "type": 1, "modes": modes, "points": points, "mode_order": order}
    streamed = fringe.apply(block, c, device=device)
    assert error(streamed, expected) < 1e-5
    assert streamed.spec.coordinates("mode0")[0][0] == (0 if order == "fft" else -(modes[0] // 2))


@pytest.mark.parametrize("order", ["ascending", "fft"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("c8", 1e-4), ("c16", 1e-9)])
@pytest.mark.parametrize("cells", [(51,), (28, 37), (27, 30, 29)], ids=len)
def test_spreading_alone_is_the_first_step_of_a_nufft(device, cells, dtype, tolerance, order):
    xp, modes = library(device), [n // 2 for n in cells]
    points, c = 3 * noise(30, len(cells), dtype="f8"), noise(2, 30, dtype=dtype)
    options = {"tolerance": tolerance, "grid_only": True, "mode_order": order, "dtype": dtype}
    spread = fringe.NufftPlan(1, cells, **options).set_points(points)
    found = spread(xp.asarray(c))
    found = found if xp is np else found.get()
    for axis, (n, m) in enumerate(zip(cells, modes, strict=True), 1):
        radians = 2 * np.pi * (np.arange(m) - m // 2) / n
        places = np.arange(n) - (n // 2 if order == "ascending" else 0)
        matrix = np.exp(1j * np.outer(radians, places)) / spread.kernel_transform(radians)[:, None]
        found = np.moveaxis(np.tensordot(matrix, found, (1, axis)), 0, axis)
    assert error(found, np.inner(c, direct(points, modes, "ascending"))) < 10 * tolerance
    interpolate = fringe.NufftPlan(2, cells, **options).set_points(*xp.asarray(points).T)
    assert_adjoint(spread, interpolate, c, xp, 1e-4)


@pytest.mark.parametrize("name", ["Plan", *(f"nufft{d}d{kind}" for d in "123" for kind in "123")])
def test_finuffts_documented_examples_give_its_results(name):
    finufft = pytest.importorskip("finufft")
    example = (
        getattr(finufft, name).__doc__.split("::\n")[-1].split("See also")[0].split("Also see")[0]
    )
    example = (
        textwrap.dedent(example).replace("(1000, 2000)", "(100, 200)").replace("100000", "1000")
    )
    results = []
    for text in (example, example.replace("import finufft", "from fringe import nufft as finufft")):
        np.random.seed(1)
        exec(text, names := {})
        results.append(names["c" if name.endswith("2") else "f"])
    assert names["finufft"] is fringe.nufft
    assert error(results[1], results[0]) < 1e-5


def test_finuffts_options_mean_the_same():
    finufft = pytest.importorskip("finufft")
    (x, y), c = noise(2, 50, dtype="f8"), noise(3, 50, dtype="c16")
    options = {"eps": 1e-12, "isign": -1, "modeord": 1}
    out = np.empty((3, 9, 12), complex)
    assert fringe.nufft.nufft2d1(x, y, c, out=out, **options) is out
    assert error(out, finufft.nufft2d1(x, y, c, (9, 12), **options)) < 1e-11
    # The two kernels differ, but a point's lies in the same place.
    grids = [
        each.nufft1d1(np.array([1.0]), np.array([1 + 0j]), 64, spreadinterponly=1, upsampfac=2).real
        for each in (fringe.nufft, finufft)
    ]
    np.testing.assert_allclose(*[grid @ np.arange(64) / grid.sum() for grid in grids], rtol=1e-5)


WAVELENGTH = 0.5e-6


def heavily_padded(field, extent, distance, at, wavelength=WAVELENGTH, factor=16):
    """The angular spectrum in float64, with no band limit, at these places along each axis."""
    shape = [factor * n for n in field.shape]
    frequencies = [
        np.fft.fftfreq(m, width / n) for m, n, width in zip(shape, field.shape, extent, strict=True)
    ]
    squares = sum(f**2 for f in np.meshgrid(*frequencies, indexing="ij", sparse=True))
    phase = 2j * np.pi * abs(distance) * np.sqrt(wavelength**-2 - squares + 0j)
    spectrum = np.fft.fftn(field, shape, range(field.ndim)) * np.exp(
        phase if distance > 0 else phase.conj()
    )
    for f, places, n, width in zip(frequencies, at, field.shape, extent, strict=True):
        spectrum = np.tensordot(
            spectrum, np.exp(2j * np.pi * np.outer(f, places + n // 2 * width / n)) / len(f), (0, 0)
        )
    return spectrum


def beam(shape, extent, waist, tilt):
    places = [(np.arange(n) - n // 2) * width / n for n, width in zip(shape, extent, strict=True)]
    grids = np.meshgrid(*places, indexing="ij", sparse=True)
    return np.exp(
        sum(
            -(((x - waist / 3) / waist) ** 2) + 2j * np.pi * np.sin(angle) * x / WAVELENGTH
            for x, angle in zip(grids, tilt, strict=True)
        )
    )


@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize(
    ("shape", "distance"),
    [((64, 64), 200e-6), ((63, 50), -180e-6), ((128, 128), 400e-6), ((101,), 300e-6)],
)
def test_the_scalable_method_matches_a_heavily_padded_angular_spectrum(
    device, shape, distance, dtype
):
    xp, extent = library(device), [0.5e-6 * n for n in shape]
    field = beam(shape, extent, 3e-6, [0.08] * len(shape))
    plan = fringe.PropagationPlan(shape, extent, WAVELENGTH, distance, "scalable")
    np.testing.assert_allclose(plan.output_extent, abs(distance) / 2)
    expected = heavily_padded(field, extent, distance, plan.output_coordinates, factor=12)
    assert error(plan(xp.asarray(field, dtype)), expected) < 1e-4
    assert_adjoint(
        plan, plan.adjoint, noise(3, *shape, dtype=dtype), xp, 1e-4 if dtype == "c8" else 1e-11
    )
    # Fresnel's integral, which it corrects, is far off.
    if shape == (64, 64):
        paraxial = fringe.PropagationPlan(shape, extent, WAVELENGTH, distance, "fresnel")
        exact = heavily_padded(field, extent, distance, paraxial.output_coordinates, factor=12)
        assert error(paraxial(field), exact) > 0.02


@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize(
    ("tilt", "distance"), [((0, 0.35), 150e-6), ((-0.3, 0.2), -100e-6), ((0.5,), 100e-6)]
)
def test_the_shifted_method_follows_a_beam_that_its_grid_cannot_resolve(
    device, tilt, distance, dtype
):
    xp, shape, extent = library(device), (48, 64)[: len(tilt)], (48e-6, 64e-6)[: len(tilt)]
    fine = beam([3 * n for n in shape], extent, 5e-6, tilt)
    field = fine[(slice(None, None, 3),) * len(tilt)]
    plan = fringe.PropagationPlan(shape, extent, WAVELENGTH, distance, "shifted", tilt=tilt)
    expected = heavily_padded(fine, extent, distance, plan.output_coordinates, factor=6)
    assert np.linalg.norm(expected) > 0.99 * np.linalg.norm(field)
    assert error(plan(xp.asarray(field, dtype)), expected) < 1e-5
    assert_adjoint(
        plan, plan.adjoint, noise(3, *shape, dtype=dtype), xp, 1e-4 if dtype == "c8" else 1e-11
    )

    # The block takes its axes, and their tilts, in any order.
    block = {
        "block": "propagate",
        "method": "shifted",
        "wavelength": WAVELENGTH,
        "distance": distance,
    }
    names = ["y", "x"][: len(tilt)]
    block |= {"axes": names[::-1], "tilt": [f"{angle} rad" for angle in tilt[::-1]]}
    planes = fringe.apply(
        block | {"extent": extent[::-1]}, field[None].astype(dtype), ["time", *names], device=device
    )
    assert error(planes[0], expected) < 1e-5
    np.testing.assert_allclose(
        planes.spec.coordinates("y")[0], plan.output_coordinates[0], atol=1e-12
    )
    back = fringe.apply(block | {"adjoint": True}, planes, device=device)
    assert error(back[0], field) < 1e-3
    assert abs(back.spec.coordinates("y")[0][24]) < 1e-12


def test_no_tilt_is_the_plain_angular_spectrum():
    settings, field = ((20, 31), 20e-6, WAVELENGTH, 40e-6), noise(20, 31, dtype="c16")
    shifted = fringe.PropagationPlan(*settings, "shifted", tilt=[0, "0 deg"])
    assert error(shifted(field), fringe.PropagationPlan(*settings)(field)) < 1e-12


def test_a_list_of_wavelengths_adds_an_axis_or_goes_with_one(device):
    xp, colours, distances = library(device), [0.4e-6, 0.5e-6, 0.7e-6], [20e-6, -30e-6]
    extent = (32e-6, 40e-6)
    fields = beam((32, 40), extent, 3e-6, (0, 0)) * noise(2, 3, 1, 1, dtype="c16")
    plan = fringe.PropagationPlan((32, 40), extent, colours, distances)
    own = fringe.PropagationPlan((32, 40), extent, colours, distances, field_per_wavelength=True)
    expected = np.array(
        [
            [
                [
                    heavily_padded(u, extent, z, plan.output_coordinates, colour, 4)
                    for z in distances
                ]
                for u, colour in zip(each, colours, strict=True)
            ]
            for each in fields
        ]
    )
    assert error(own(xp.asarray(fields)), expected) < 1e-6
    assert error(plan(xp.asarray(fields[:, 1]))[:, 1], expected[:, 1]) < 1e-6
    assert_adjoint(plan, plan.adjoint, noise(2, 32, 40), xp, 1e-4)
    assert_adjoint(own, own.adjoint, noise(2, 3, 32, 40), xp, 1e-4)

    block = {"block": "propagate", "wavelength": colours, "distance": distances, "extent": extent}
    for u, names in (
        (fields, ["time", "wavelength", "y", "x"]),
        (fields[0], ["wavelength", "y", "x"]),
        (fields[:, 0], ["time", "y", "x"]),
        (fields[0, 0], ["y", "x"]),
    ):
        same = own if "wavelength" in names else plan
        planes = fringe.apply(block, u, names, device=device)
        assert planes.axes[-4:] == ("wavelength", "plane", "y", "x")
        assert error(planes, same(u)) < 1e-12
        back = fringe.apply(
            block | {"adjoint": True, "sum_wavelengths": same is plan}, planes, device=device
        )
        assert error(back, same.adjoint(same(u))) < 1e-12


def test_the_scalable_method_warns_outside_its_range():
    for distance, message in ((30e-6, "undersampled.* from 64 [uµ]m to 2.2"), (3e-3, "dimmed")):
        with pytest.warns(UserWarning, match=message):
            fringe.PropagationPlan((64, 64), 32e-6, WAVELENGTH, distance, "scalable")


def test_any_dlpack_array_serves_and_results_go_where_they_are_told(device):
    xp, field = library(device), noise(16, 16)
    plan = fringe.PropagationPlan((16, 16), "1 mm", "633 nm", "1 cm")
    expected = plan(field)
    assert error(xp.from_dlpack(plan(Foreign(xp.asarray(field)))), expected) < 1e-5
    assert error(plan(xp.asarray(field.T).T), expected) < 1e-5
    out = xp.zeros((16, 16), "c8")
    plan(Foreign(xp.asarray(field)), out=Foreign(out))
    assert error(out, expected) < 1e-5
    staged = fringe.PropagationPlan((16, 16), "1 mm", "633 nm", "1 cm", device=device)(field)
    assert isinstance(staged, np.ndarray)
    assert error(staged, expected) < 1e-5


def test_a_plan_follows_changes_between_like_calls(device):
    xp, c = library(device), noise(3, 20)
    plan = fringe.NufftPlan(1, 20)
    for seed in (1, 2):
        points = noise(20, 1, dtype="f8", seed=seed)
        plan.set_points(points)
        matrix, out = direct(points, (20,), "ascending"), xp.zeros((3, 20), "c8")
        for values in (c, 2 * c, c[:2], c.astype("c16"), c):
            assert error(plan(xp.asarray(values)), values @ matrix.T) < 1e-5
            assert error(plan.adjoint(xp.asarray(values)), values @ matrix.conj()) < 1e-5
        assert error(plan(xp.asarray(c.T.copy()).T, out), c @ matrix.T) < 1e-5
        assert error(plan(xp.asarray(3 * c), out), 3 * c @ matrix.T) < 1e-5
        with pytest.raises(fringe.ConfigError, match="overlap"):
            plan(out, out)
    x, correlator, bank = (
        noise(64, 2, 3, 2),
        fringe.Correlator(precision="fp32"),
        fringe.FilterBank(4),
    )
    for scale in (1, 2):
        assert error(correlator(xp.asarray(scale * x)), visibilities(scale * x)) < 1e-5
        assert error(bank(xp.asarray(scale * x)), fringe.FilterBank(4)(scale * x)) < 1e-5
    correlator.add(xp.asarray(x))
    with pytest.raises(fringe.ConfigError, match="under way"):
        correlator(xp.asarray(x))


@pytest.mark.parametrize("device", ["gpu"], indirect=True)
def test_a_plan_keeps_to_cupys_stream_and_does_not_wait(device):
    cupy = library(device)
    plan, field = fringe.PropagationPlan((256, 256), "2 mm", "633 nm", "1 cm"), noise(256, 256)
    expected = plan(3 * field)
    spin = cupy.RawKernel(SPIN, "spin")
    for stream in (cupy.cuda.Stream.null, cupy.cuda.Stream(non_blocking=True)):
        with stream:
            for busy in (False, True):
                x = cupy.asarray(field)
                if busy:
                    spin((1,), (1,), ())
                x *= 3
                found = plan(x).copy()
                assert not (busy and stream.done)
                assert error(found, expected) < 1e-5
                del x, found


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fringe.Correlator()(noise(8, 2, 2)), "voltages are"),
        (lambda: fringe.Correlator().finish(), "no frames"),
        (lambda: fringe.FilterBank(64)(noise(100)), "needs 1024 samples"),
        (lambda: fringe.FilterBank(4, window="han"), "hann"),
        (lambda: fringe.NufftPlan(1, 8)(noise(4)), "set the points"),
        (lambda: fringe.NufftPlan(1, (8, 8)).set_points(np.ones((2, 5))), r"\[count, 2\]"),
        (lambda: fringe.NufftPlan(1, 8).set_points([0, np.nan]), "not finite"),
        (lambda: fringe.NufftPlan(1, 8).set_points([0, 1])(noise(3)), "must end in"),
        (lambda: fringe.NufftPlan(1, 2).set_points([0, 1])(x := noise(2), out=x), "overlap"),
        (lambda: fringe.NufftPlan(1, 8).set_points([0])(noise(1), out=np.ones(8)), "'out' must"),
        (lambda: fringe.NufftPlan(1, 8, grid_only=True), "needs at least"),
        (lambda: fringe.NufftPlan(3, mode_order="fft"), "types 1 and 2"),
        (lambda: fringe.PropagationPlan(8, 1, 1e-3, 1, tilt=0.1), "only for"),
        (lambda: fringe.PropagationPlan((8, 8), 1, 1e-3, 1, "shifted", tilt=0.1), "each axis"),
        (lambda: fringe.PropagationPlan(8, 1, 1e-3, 1, "shifted", tilt=10), "within 90 deg"),
        (lambda: fringe.PropagationPlan(8, 1, [1, 2], 1, "scalable"), "single one"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(fringe.Error, match=message):
        call()
