"""Hours of visibilities: rephased against pyuvdata, and imaged against WSClean."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from astropy import units
from astropy.coordinates import EarthLocation, SkyCoord
from astropy.io import fits
from astropy.time import Time
from astropy.utils import iers
from astropy.wcs import WCS
from pyuvdata import Telescope, UVData, utils
from scipy import ndimage
from test_uvh5 import read_strictly

pytestmark = pytest.mark.filterwarnings("ignore:Recalculating uvw_array")

START = Time("2024-06-27T10:00:00")
CENTER = SkyCoord("23h00m", "+50d")
SOURCE = CENTER.spherical_offsets_by(1.7 * units.deg, -2.1 * units.deg)


def place(position):
    return f"{{ra: {position.ra.deg:.14f} deg, dec: {position.dec.deg:.14f} deg, name: there}}"


def phase(uv, position):
    uv.phase(ra=position.ra.rad, dec=position.dec.rad, cat_name=position.to_string())


def track(times, step_s, width_m=300, antennas=12, channels=4, hz=150e6):
    """A source of 2 Jy, in unphased data, by pyuvdata alone."""
    site = EarthLocation.from_geodetic(-107.64, 34.247, 2133.6)
    enu = np.random.default_rng(3).normal(size=(antennas, 3)) * [width_m / 4, width_m / 6, 1]
    xyz = utils.ECEF_from_ENU(enu, center_loc=site) - [x.value for x in site.geocentric]
    telescope = Telescope.new(
        "Dozen",
        site,
        dict(enumerate(xyz)),
        instrument="Dozen",
        x_orientation="east",
        feeds=["x", "y"],
        mount_type="fixed",
        update_from_known=False,
    )
    uv = UVData.new(
        freq_array=hz + 1e5 * np.arange(channels),
        polarization_array=["xx", "yy", "xy", "yx"],
        times=START.jd + np.arange(times) * step_s / 86400,
        telescope=telescope,
        antpairs=[(a, b) for a in range(antennas) for b in range(a + 1, antennas)],
        do_blt_outer=True,
        time_axis_faster_than_bls=False,
        empty=True,
        vis_units="Jy",
        pol_convention="avg",
    )
    phase(uv, SOURCE)
    uv.data_array[..., :2] = 2
    uv.unproject_phase()
    return uv


def rewritten(fringe, blocks, device="cpu", before=""):
    text = f"{before}\nblocks: [{{block: read_uvh5, path: in.uvh5}}, {blocks},"
    fringe.run(text + " {block: write_uvh5, path: out.uvh5}]", "--force", device=device)
    return read_strictly(fringe.folder / "out.uvh5")


def oriented(uv):
    """The telescope, with the Earth's orientation that pyuvdata uses."""
    x, y = (angle.to_value("arcsec") for angle in iers.earth_orientation_table.get().pm_xy(START))
    antennas = ", ".join(
        f"{{name: '{name}', east: {e}, north: {n}, up: {u}}}"
        for name, (e, n, u) in zip(
            uv.telescope.antenna_names, uv.telescope.get_enu_antpos(), strict=True
        )
    )
    return f"""telescope:
  location: {{latitude: 34.247 deg, longitude: -107.64 deg, height: 2133.6 m}}
  dut1: {float(START.delta_ut1_utc)}
  polar_motion: [{x} arcsec, {y} arcsec]
  antennas: [{antennas}]"""


@pytest.mark.parametrize("phased", [False, True])
def test_rephase_agrees_with_pyuvdata(fringe, device, phased):
    uv = track(6, 600, width_m=3000, hz=1e9)
    if phased:
        phase(uv, SkyCoord("21h", "+20d"))
    uv.write_uvh5(fringe.folder / "in.uvh5")
    block = f"{{block: rephase, phase_center: {place(CENTER)}}}"
    ours = rewritten(fringe, block, device, oriented(uv))
    phase(uv, CENTER)
    errors = np.angle(ours.data_array[..., :2] / uv.data_array[..., :2], deg=True)
    print(f"rephase differs by up to {abs(errors).max():.4f} deg")
    assert abs(errors).max() < 0.1
    np.testing.assert_allclose(ours.uvw_array, uv.uvw_array, atol=1e-3)


def test_after_rephase_an_average_keeps_the_source(fringe, device):
    uv = track(60, 20)
    uv.write_uvh5(fringe.folder / "in.uvh5")
    average = "{block: reduce, integration: 10 min}"
    assert np.median(abs(rewritten(fringe, average, device).data_array[..., :2])) < 1
    block = f"{{block: rephase, phase_center: {place(SOURCE)}}}"
    kept = rewritten(fringe, f"{block}, {average}", device, oriented(uv))
    assert kept.Ntimes == 2
    np.testing.assert_allclose(kept.data_array[..., :2], 2, rtol=1e-3)


@pytest.mark.skipif(not shutil.which("wsclean") and "CI" not in os.environ, reason="no WSClean")
@pytest.mark.parametrize(
    ("weighting", "their_weighting"),
    [
        ("natural", "natural"),
        ("uniform, weight_cells: wsclean", "uniform"),
        ("briggs, robust: -0.5, weight_cells: wsclean", "briggs -0.5"),
    ],
)
def test_wsclean_makes_the_same_image_and_beam_of_the_measurement_set(
    fringe, device, weighting, their_weighting
):
    uv = track(40, 360)
    random = np.random.default_rng(4)
    uv.nsample_array[:] = random.uniform(0.2, 1, uv.data_array.shape[:2])[..., None]
    uv.flag_array[:] = (random.random(uv.data_array.shape[:2]) < 0.1)[..., None]
    uv.flag_array[uv.ant_1_array == 0] = True
    uv.data_array[uv.flag_array] = 1e6
    uv.write_uvh5(fringe.folder / "in.uvh5")
    fringe.run(
        f"""blocks:
  - {{block: read_uvh5, path: in.uvh5}}
  - {{block: rephase, phase_center: {place(CENTER)}}}
  - {{block: write_ms, path: out.ms}}
  - {{block: image, input: rephase, integration: 12 h, size: 256, field_of_view: 12 deg,
     weighting: {weighting}}}
  - {{block: write_fits, path: out.fits}}""",
        device=device,
    )
    ((ours, cards),) = [(each.data, each.header) for each in fits.open(fringe.folder / "out.fits")]
    options = f"-j 1 -size 256 256 -scale {cards['CDELT2']}deg -use-wgridder"
    options += f" -weight {their_weighting}"
    done = subprocess.run(
        ["wsclean", *options.split(), "-no-small-inversion", "-make-psf", "out.ms"],
        cwd=fringe.folder,
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    theirs, their_cards = fits.getdata(fringe.folder / "wsclean-image.fits", header=True)
    theirs = theirs.squeeze()
    for pixels, header in (ours, cards), (theirs, their_cards):
        row, column = np.unravel_index(pixels.argmax(), pixels.shape)
        found = WCS(header, fix=False).celestial.pixel_to_world(column, row)
        assert found.separation(SOURCE).deg < cards["CDELT2"]  # The beam is long and slanted.
    # With east to the left, an even axis has its centre one pixel further right in WSClean's files.
    difference = abs(ours[:, :-1] - theirs[:, 1:]).max() / theirs.max()
    beams = [[header[key] for key in ("BMAJ", "BMIN", "BPA")] for header in (cards, their_cards)]
    print(f"the images differ by {difference:.2e} of the peak; the beams are {beams}")
    assert difference < 0.005 and ours.max() > 1.9
    assert (cards["BUNIT"], cards["EXPTIME"]) == ("Jy/beam", pytest.approx(4 * 3600))
    valid = uv.nsample_array * ~uv.flag_array
    assert cards["DATAFRAC"] == pytest.approx(valid.mean(), rel=1e-5)
    # WSClean's fit takes in the negative sidelobes, which narrow it unless the weights are natural.
    np.testing.assert_allclose(
        beams[0][:2], beams[1][:2], rtol=0.05 if weighting == "natural" else 0.15
    )
    psf = fits.getdata(fringe.folder / "wsclean-psf.fits").squeeze()
    angles = np.radians(cards["BPA"] + np.array([0, 90]))
    ends = np.array(beams[0][:2]) / 2 / cards["CDELT2"] * [np.cos(angles), -np.sin(angles)]
    np.testing.assert_allclose(ndimage.map_coordinates(psf, 128 + ends), 0.5, atol=0.05)
    assert abs((beams[0][2] - beams[1][2] + 90) % 180 - 90) < 5


def test_memory_does_not_grow_with_the_track(fringe):
    def peak_bytes(seconds):
        text = f"""
telescope: {{location: {{latitude: 34 deg, longitude: -107 deg, height: 0 m}},
            antennas: {fringe.configs}/demo-antennas.csv}}
blocks:
  - {{block: simulate, channels: 16, sample_rate: 10 Hz, channel_width: 10 kHz, gulp: 10,
     center_frequency: 50 MHz, duration: {seconds} s, start_time: 2024-06-27T10:00:00Z}}
  - {{block: correlate, integration: 1 s, gulp: 10}}
  - {{block: rephase}}
  - {{block: image, integration: {seconds} s, size: 64}}
  - {{block: write_fits, path: {seconds}.fits}}"""
        command = [fringe.program, "run", fringe.write(text), "--device", "cpu"]
        measure = ["/usr/bin/env", "python3", "-c", PEAK, *command]
        return int(subprocess.check_output(measure, cwd=fringe.folder).split()[-1]) * 1024

    # The longer track has 20 MB of Stokes I.
    assert peak_bytes(300) < peak_bytes(20) + 6e6
    assert fits.getheader(fringe.folder / "300.fits")["BUNIT"] == "uncalib"


# In a small process of its own, since a child starts with the peak of its parent.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
