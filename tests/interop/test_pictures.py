"""FITS files against astropy, and PNG files against Pillow."""

import resource

import h5py
import numpy as np
import pytest
from astropy import units
from astropy.coordinates import AltAz, EarthLocation, SkyCoord, get_sun
from astropy.io import fits
from astropy.time import Time
from astropy.utils import iers
from astropy.wcs import WCS
from PIL import Image

pytestmark = pytest.mark.filterwarnings("error::astropy.utils.exceptions.AstropyWarning")

SOURCE = SkyCoord("19h59m28s", "+40d44m02s")


def observe(fringe, rest, source="center_frequency: 150 MHz", delay="", **options):
    pipeline = f"""
telescope:
  location: {{latitude: 52.9 deg, longitude: 6.9 deg}}
  antennas: {fringe.configs}/demo-antennas.csv
blocks:
  - {{block: simulate, channels: 3, sample_rate: 1 kHz, start_time: 2025-09-01T23:00:00Z, {source},
     duration: 0.5 s, noise: 0.1, sources: {{ra: 19h59m28s, dec: +40d44m02s}}}}
  - {{block: delay, {delay}}}
  - {{block: correlate, integration: 0.25 s}}
{rest}"""
    return fringe.run(pipeline, **options)


def peak_position(hdu):
    """To a fraction of a pixel, from a quadratic fit to the first plane."""
    plane = hdu.data.reshape(-1, *hdu.data.shape[-2:])[0]
    y, x = np.unravel_index(np.nanargmax(plane), plane.shape)
    j, i = np.mgrid[-1:2, -1:2].reshape(2, -1)
    terms = np.transpose([i * i / 2, i * j, j * j / 2, i, j, i * 0 + 1])
    xx, xy, yy, *slope, _ = np.linalg.lstsq(terms, plane[y + j, x + i])[0]
    dx, dy = -np.linalg.solve([[xx, xy], [xy, yy]], slope)
    return WCS(hdu.header).celestial.pixel_to_world(x + dx, y + dy)


@pytest.mark.parametrize(
    ("delay", "image"),
    [
        ("", "size: 512"),
        ("phase_center: {ra: 20h30m, dec: 45 deg}", "size: 255, field_of_view: 30 deg"),
    ],
)
def test_astropy_finds_a_source_where_it_was_simulated(fringe, delay, image):
    rest = f"  - {{block: image, {image}}}\n  - {{block: write_fits, path: 'a [1].fits'}}"
    observe(fringe, rest, delay=delay)
    with fits.open(fringe.folder / "a [1].fits") as file:
        file.verify("exception")
        assert [hdu.header["DATE-OBS"][-9:] for hdu in file] == ["00.000000", "00.250000"]
        for hdu in file:
            assert peak_position(hdu).separation(SOURCE) < 40 * units.arcsec
            assert hdu.header["CDELT1"] < 0
        assert "block: correlate" in str(file[0].header["HISTORY"])


CUBE = """
  - {block: image, name: sky, size: 32, per_channel: true, stokes: IQUV}
  - {block: write_fits, path: cube.fits}
  - {block: write_hdf5, input: sky, path: cube.h5}"""


def test_a_cube_has_stokes_and_frequency_axes(fringe):
    observe(fringe, CUBE)
    with (
        fits.open(fringe.folder / "cube.fits") as file,
        h5py.File(fringe.folder / "cube.h5") as cube,
    ):
        assert np.array_equal(file[1].data, cube["data"][1][..., ::-1], equal_nan=True)
        *_, stokes, frequency = WCS(file[1].header).pixel_to_world_values(16, 16, 3, 2)
        assert (stokes, frequency) == (4, 150.001e6)


def test_uneven_channels_are_listed_in_a_table(fringe):
    observe(fringe, CUBE, source="frequencies: [150 MHz, 151 MHz, 155 MHz], channel_width: 1 kHz")
    with fits.open(fringe.folder / "cube.fits") as file:
        assert file[0].header["CTYPE4"] == "CHANNEL"
        assert list(file["CHANNELS"].data["FREQUENCY"]) == [150e6, 151e6, 155e6]


def test_astropy_puts_the_peak_of_ska_lows_sky_at_the_sun(fringe, data):
    folder = data / "ska_low"
    files = f"file={next(folder.glob('*.hdf5'))}", f"antennas={folder}/antenna_locations.txt"
    fringe.run(fringe.configs / "ska-low.yaml", "--set", files[0], "--set", files[1])
    with fits.open(fringe.folder / "ska-low.fits") as file:
        sun = get_sun(Time(file[0].header["DATE-AVG"]))
        assert peak_position(file[0]).separation(SkyCoord(sun.ra, sun.dec)) < 1 * units.deg
        y, x = np.nonzero(np.isfinite(file[0].data))
        sky = WCS(file[0].header).pixel_to_world(x, y).galactic
        inner = (np.abs(sky.l.wrap_at("180d").deg) < 50) & (np.abs(sky.b.deg) < 20)
        profile = [
            file[0].data[y, x][inner & (np.abs(sky.b.deg - b) < 1)].mean()
            for b in range(-10, 11, 2)
        ]
        assert np.argmax(profile) == 5


@pytest.mark.parametrize("sink", ["write_fits", "write_png"])
def test_a_full_disk_is_named(fringe, sink):
    done = observe(
        fringe,
        f"  - {{block: image}}\n  - {{block: {sink}, path: sky}}",
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10000, 10000)),
    )
    assert sink in done.stderr and "File too large" in done.stderr
    assert not (fringe.folder / "sky").exists()


def plot_area(path):
    """The lightness inside the plot's frame, which is the leftmost long dark box."""
    rgb = np.asarray(Image.open(path).convert("RGB"))
    ink = np.all(rgb == 40, axis=2)
    left, right = np.flatnonzero(ink.sum(axis=0) > 380)[:2]
    top, bottom = np.flatnonzero(ink[:, left:right].all(axis=1))
    return np.asarray(Image.open(path).convert("L"), float)[top + 1 : bottom, left + 1 : right]


def place_of(pixels):
    """The middle of the true pixels, as fractions from the left and from the bottom."""
    y, x = np.nonzero(pixels)
    return (x.mean() + 0.5) / pixels.shape[1], 1 - (y.mean() + 0.5) / pixels.shape[0]


def test_the_demo_draws_its_sky_with_east_to_the_left(fringe, device):
    fringe.run(fringe.configs / "demo.yaml", device=device)
    area = plot_area(fringe.folder / "demo.png")
    assert area[0, 0] == 255  # Below the horizon.
    area[area == 255] = 0
    x, y = place_of(area == area.max())
    with iers.conf.set_temp("auto_download", False):
        here = AltAz(obstime="2025-09-01T21:00", location=EarthLocation(lon=6.9, lat=52.9))
        north, east, _ = SkyCoord("23h23m24s", "+58d48m54s").transform_to(here).cartesian.xyz
    assert np.allclose((1 - 2 * x, 2 * y - 1), (east, north), atol=0.01)


def test_a_tone_is_a_line_in_a_waterfall_and_a_spike_in_a_spectrum(fringe):
    fringe.run("""
blocks:
  - {block: simulate, name: s, channels: 64, dtype: ci8, first_frequency: 100 MHz, tones: 116 MHz,
     duration: 5000 samples, noise: 0.1}
  - {block: write_png, path: waterfall.png, scale: db}
  - {block: write_png, input: s, path: spectrum.png, plot: spectrum, select: {pol: 1}}""")
    waterfall = plot_area(fringe.folder / "waterfall.png")
    assert np.allclose(place_of(waterfall > 200), (16.5 / 64, 0.5), atol=0.005)
    spectrum = plot_area(fringe.folder / "spectrum.png")
    assert abs(place_of(spectrum[:30] < 255)[0] - 16.5 / 64) < 0.005


@pytest.mark.parametrize(
    "blocks",
    [
        "{block: write_png, path: a.png, plot: series}",
        "{block: reduce, axes: antenna}, {block: write_png, path: a.png}",
    ],
)
def test_a_time_series_shows_a_burst_but_not_a_flagged_antenna(fringe, blocks):
    power = np.ones((100, 2), "f4")
    power[25, 0], power[75, 1] = 10, 1000
    with h5py.File(fringe.folder / "in.h5", "w") as file:
        file["data"] = power
    fringe.write("name,east,north,up,flagged\nA,0,0,0,0\nB,9,0,0,1\n", "two.csv")
    fringe.run(f"""
telescope: {{name: Two, location: {{latitude: 0 deg, longitude: 0 deg}}, antennas: two.csv}}
blocks: [{{block: read_hdf5, path: in.h5, axes: [time, antenna], sample_rate: 1 kHz}}, {blocks}]""")
    assert abs(place_of(plot_area(fringe.folder / "a.png")[:30] < 255)[0] - 0.255) < 0.005


def test_lightness_rises_with_the_value(fringe):
    with h5py.File(fringe.folder / "ramp.h5", "w") as file:
        file["data"] = np.tile(np.arange(32, dtype="f8"), (1, 32, 1))
    fringe.run("""
blocks:
  - {block: read_hdf5, path: ramp.h5, axes: [time, y, x]}
  - {block: write_png, path: a.png}""")
    assert np.all(np.diff(plot_area(fringe.folder / "a.png")[9, ::16]) > 0)


def test_streams_that_are_no_pictures_are_refused(fringe):
    for sink, message in [
        ("write_fits", "put an 'image' block"),
        ("write_png, select: {pol: 2}", "there are 2"),
        ("write_png, select: {pol: 0}, plot: image", "needs two axes"),
    ]:
        pipeline = f"blocks: [{{block: simulate, dtype: f32}}, {{block: {sink}, path: out}}]"
        assert message in fringe.run(pipeline, status=2).stderr


def two_bands(shift=0):
    return (1e6 * (shift + np.r_[1010:1026, 1410:1426])).tolist()


@pytest.mark.parametrize("plot", ["spectrum", "waterfall"])
def test_each_sub_band_has_ticks_at_its_own_frequencies(fringe, plot):
    with h5py.File(fringe.folder / "in.h5", "w") as file:
        file["data"] = np.ones((4, 32), "f4")
    fringe.run(f"""blocks:
      - {{block: read_hdf5, path: in.h5, axes: [time, channel], sample_rate: 1 Hz,
         frequencies: {two_bands(3)}, channel_width: 1 MHz}}
      - {{block: write_png, path: a.png, plot: {plot}}}""")
    rgb = np.asarray(Image.open(fringe.folder / "a.png").convert("RGB"))
    ink = np.all(rgb == 40, axis=2)
    left, right = np.flatnonzero(ink.sum(axis=0) > 380)[:2]
    bottom = np.flatnonzero(ink[:, left:right].all(axis=1))[-1]
    cells = (np.flatnonzero(ink[bottom + 2]) - left - 1) / 16 - 0.5
    assert np.array(two_bands(3))[cells.astype(int)].tolist() == [1020e6, 1420e6]
    assert np.all(rgb[bottom - 8, left + 1 + 256] == (220, 60, 60))


@pytest.mark.parametrize(
    "band",
    [
        "channels: 32, center_frequency: 150 MHz",
        "channels: 32, center_frequency: 150 MHz, sideband: lower",
        f"channels: 32, frequencies: {(1e6 * np.r_[1025:1009:-1, 1026.3:1042]).tolist()}",
    ],
)
def test_delay_spectra_peak_at_each_cables_delay(fringe, band):
    delays = np.array([50, 250, -100, 50])
    table = [{"east": n, "north": 0, "up": 0, "delay_ns": int(d)} for n, d in enumerate(delays)]
    fringe.run(f"""
telescope: {{location: {{latitude: 0 deg, longitude: 0 deg}}, antennas: {table}}}
blocks:
  - {{block: simulate, {band}, sample_rate: 1 MHz, duration: 400 samples,
     sources: [{{l: 0, m: 0, flux: 3}}]}}
  - {{block: correlate, integration: 200 samples}}
  - {{block: write_png, path: rows.png, plot: delay, select: {{antenna: 2}}}}
  - {{block: write_png, input: correlate, path: one.png, plot: delay, select: {{baseline: 1}}}}""")
    rows = plot_area(fringe.folder / "rows.png")[::-1][64::128]
    assert np.all(rows[2] == 255)
    found = (np.argmax(rows, axis=1) / rows.shape[1] - 0.5) * 1000
    assert np.allclose(np.delete(found, 2), np.delete(delays + 100, 2), atol=8)
    curve = plot_area(fringe.folder / "one.png")
    assert abs((place_of(curve[:30] < 255)[0] - 0.5) * 1000 - 200) < 8


def test_gains_are_drawn_for_each_antenna_and_polarisation(fringe):
    gains = np.ones((2, 4, 8, 2), "c8")
    gains[1, :, 5, 0], gains[1, :, 2, 0], gains[1, 3, 6, 1] = 3, np.nan, np.exp(3j)
    with h5py.File(fringe.folder / "in.h5", "w") as file:
        file["data"] = gains
    fringe.run("""blocks:
      - {block: read_hdf5, path: in.h5, axes: [time, channel, antenna, pol]}
      - {block: write_png, path: a.png, plot: gains}""")
    whole = Image.open(fringe.folder / "a.png")
    width, height = whole.width // 2, whole.height // 2
    whole.crop((0, 0, width, height)).save(fringe.folder / "x-amplitude.png")
    whole.crop((width, height, 2 * width, 2 * height)).save(fringe.folder / "y-phase.png")
    amplitude = plot_area(fringe.folder / "x-amplitude.png")
    assert np.allclose(place_of(amplitude == 255), (0.5, 2.5 / 8), atol=0.005)
    assert np.allclose(place_of((amplitude > 200) & (amplitude < 255)), (0.5, 5.5 / 8), atol=0.005)
    phase = plot_area(fringe.folder / "y-phase.png")
    assert np.allclose(place_of(phase == phase.max()), (3.5 / 4, 6.5 / 8), atol=0.005)
