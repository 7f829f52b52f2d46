"""The tutorials' own files and commands. test_sdk.py follows the one on custom blocks."""

import csv
import re
import subprocess
import sys

import h5py
import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from casacore import tables
from conftest import PROGRAM
from manual import follow, listings, search_path
from test_uvh5 import read_strictly

PREFIX = PROGRAM.parents[1]


def test_replaying_hdf5(fringe):
    page = "tutorial-replay.md"
    record, read = listings(page, "python")
    subprocess.run([sys.executable, "-c", record], cwd=fringe.folder, check=True)
    fringe.write(listings(page, "csv")[0], "antennas.csv")
    fringe.write(listings(page, "yaml")[0], "replay.yaml")
    assert "block: read_hdf5" in follow("".join(listings(page, "sh")), PREFIX, fringe.folder)
    offline = "from astropy.utils import iers; iers.conf.auto_download = False\n"
    printed = subprocess.check_output([sys.executable, "-c", offline + read], cwd=fringe.folder)
    assert printed == b"5 integrations; the peak is at 152.0 MHz\n"
    assert (fringe.folder / "out/night.png").read_bytes().startswith(b"\x89PNG")
    assert read_strictly(fringe.folder / "fine/night.uvh5").Nfreqs == 256


def test_a_live_correlator(fringe):
    page = "tutorial-live.md"
    correlator, engines = listings(page, "yaml")
    receive, steer, send = listings(page, "sh")
    fringe.write(listings(page, "csv")[0], "antennas.csv")
    # The page's ports may be taken, so the system picks two.
    fringe.write(correlator.replace(":7148", ":0"), "correlator.yaml")
    with subprocess.Popen(
        ["bash", "-c", "exec " + receive.replace("8080", "0")],
        cwd=fringe.folder,
        env=search_path(PREFIX),
        stderr=subprocess.PIPE,
        text=True,
    ) as run:
        try:
            ports = filter(None, (re.search(r"127\.0\.0\.1:(\d+)", line) for line in run.stderr))
            monitor, packets = sorted(
                [next(ports), next(ports)], key=lambda m: "listen" in m.string
            )
            follow(steer.replace("8080", monitor[1]), PREFIX, fringe.folder)
            fringe.write(engines.replace("7148", packets[1]), "engines.yaml")
            follow(send, PREFIX, fringe.folder)
            assert run.wait(60) == 0
            assert "packets_lost" in run.stderr.read()
        finally:
            run.kill()
    uv = read_strictly(fringe.folder / "live-20250901T210000.000Z.uvh5")
    assert np.abs(np.angle(uv.get_data(0, 1, "xx"), deg=True)).max() < 10
    assert 0.5 < uv.nsample_array.mean() < 1
    assert list(uv.get_flags(0, 2).all(axis=(1, 2))) == [False, False, True, True]
    assert "flag.antennas" in uv.history


def test_commissioning_an_array(fringe):
    page = "tutorial-commissioning.md"
    fringe.write(listings(page, "csv")[0], "antennas.csv")
    for name, text in zip(
        ["record", "inspect", "cables", "image"], listings(page, "yaml"), strict=True
    ):
        fringe.write(text, f"{name}.yaml")
    assert listings(page, "text")[0] in follow("".join(listings(page, "sh")), PREFIX, fringe.folder)

    with fits.open(fringe.folder / "cygnus.fits") as file:
        image, sky = np.squeeze(file[0].data), WCS(file[0].header).celestial
    assert np.unravel_index(np.nanargmax(image), image.shape) == (64, 63)
    assert abs(np.nanmax(image) - 1) < 0.03
    x, y = np.round(sky.world_to_pixel_values(315, 50)).astype(int)
    assert x < 63 and y > 64 and image[y, x] > 0.1

    with tables.table(str(fringe.folder / "cygnus.ms"), ack=False) as ms:
        data, flags, first, second = map(ms.getcol, ["DATA", "FLAG", "ANTENNA1", "ANTENNA2"])
    dead = (first == 4) | (second == 4)
    assert flags[dead].all() and flags[~dead].mean() < 0.01
    for antenna in {*range(12)} - {4}:
        own = ((first == antenna) != (second == antenna)) & ~dead
        assert np.allclose(data[own].mean(axis=(0, 1)), [1, 0, 0, 1], atol=0.08), antenna
    for picture in ["delays", "gains", "cygnus"]:
        assert (fringe.folder / f"{picture}.png").read_bytes().startswith(b"\x89PNG")


def test_catching_a_burst(fringe):
    page = "tutorial-bursts.md"
    (fringe.folder / "configs").symlink_to(fringe.configs)
    fringe.write(listings(page, "yaml")[0], "image.yaml")
    (burst,) = csv.DictReader(follow(listings(page, "sh")[0], PREFIX, fringe.folder).splitlines())
    assert abs(float(burst["offset_s"]) - 0.6) < 0.003
    assert abs(float(burst["dm"]) - 150) < 4
    assert len(list(fringe.folder.glob("pulse-*-dm1*.png"))) == 1
    (dump,) = fringe.folder.glob("burst-*.h5")
    with h5py.File(dump) as file:
        assert file.attrs["trigger_dm"] == burst["dm"]
        start_s = float(file["sequences/0"].attrs["start_time"][17:-1])
        assert start_s < 0.59 < 0.61 + 0.115 < start_s + len(file["data"]) / 1e4

    follow(listings(page, "sh")[1], PREFIX, fringe.folder)
    image = np.squeeze(fits.getdata(fringe.folder / "burst.fits"))
    row, column = np.unravel_index(np.nanargmax(image), image.shape)
    assert abs((32 - column) / 128 - 0.05) < 0.008
    assert abs((row - 32) / 128 + 0.03) < 0.008
