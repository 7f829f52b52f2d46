"""`fringe inspect` names the formats that no source reads, and says what converts them."""

import gzip
import json
import struct
import wave

import baseband.data
import h5py
import numpy as np
import pytest
from astropy.io import fits

NOISE = np.random.default_rng(6).bytes(20_000)


def assert_named(fringe, path, name, converter):
    lines = fringe("inspect", path).stdout.splitlines()
    assert name in lines[0], lines
    assert converter in lines[1], lines
    assert len(lines) == 2


def lwa_frames(identity, input_number, size):
    header = struct.pack(">IB7xHHQ", 0xDEC0DE5C, identity, input_number, 0, 1 << 58)
    return 4 * (header + NOISE[:size])


@pytest.mark.parametrize(
    ("content", "name", "converter"),
    [
        (struct.pack("<IHH", 0xA1B2C3D4, 2, 4) + NOISE, "pcap", "tcpreplay"),
        (struct.pack("<III", 0x0A0D0D0A, 28, 0x1A2B3C4D) + NOISE, "pcap", "tcpreplay"),
        (bytes([0x53, 4, 2, 6, 0, 0, 0, 8]) + NOISE, "SPEAD", "spead2"),
        (struct.pack("<I", 0xFEED6666) + NOISE, "Mark 6", "jive5ab"),
        (struct.pack(">I", 12) + b"HEADER_START" + NOISE, "big-endian", "read_sigproc"),
        (bytes(40) + struct.pack("<I", 0xFEEDCAFE) + NOISE, "CODIF", "mark5access"),
        (b"/* Lags */\nstruct WAPP_HEADER {\n};\n\0" + NOISE, "WAPP", "filterbank"),
        (b"TIME 20050101-000000\nHEADERSIZE 4096\n".ljust(4096, b"\0") + NOISE, "LBA", "read_raw"),
        (gzip.compress(NOISE), "gzip", "gunzip"),
        (json.dumps({"global": {"core:datatype": "cf32_le"}}).encode(), "SigMF", "read_raw"),
        (b"SIMPLE  =                    F".ljust(2560), "RPFITS", "importatca"),
        (lwa_frames(2, 1500, 2312), "COR", "lsl"),
        (lwa_frames(0, 0x8001, 1200), "TBW", "lsl"),
        (struct.pack("<I", 0xC0DEC0DE) + NOISE, "DR spectrometer", "lsl"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_is_named_by_its_signature(fringe, tmp_path, content, name, converter):
    (tmp_path / "file").write_bytes(content)
    assert_named(fringe, "file", name, converter)


@pytest.mark.parametrize(
    ("sample", "name"),
    [
        ("SAMPLE_MARK4", "Mark 4"),
        ("SAMPLE_MARK4_32TRACK", "Mark 4"),
        ("SAMPLE_MARK4_16TRACK", "Mark 4"),
        ("SAMPLE_MARK5B", "Mark 5B"),
    ],
)
@pytest.mark.parametrize("skip", [0, 1000])
def test_vlbi_recordings_are_named_wherever_they_start(fringe, tmp_path, sample, name, skip):
    np.fromfile(getattr(baseband.data, sample), "u1")[skip:].tofile(tmp_path / "file")
    assert_named(fringe, "file", name, "baseband")


def test_arrays_and_sound_are_named(fringe, tmp_path):
    np.save(tmp_path / "a.npy", np.ones(4))
    assert_named(fringe, "a.npy", "NumPy", "h5py")
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((2, 2, 48000, 0, "NONE", ""))
        file.writeframes(NOISE)
    assert_named(fringe, "a.wav", "WAV", "read_raw")


@pytest.mark.parametrize(
    ("cards", "table", "name", "converter"),
    [
        ({"FITSTYPE": "PSRFITS", "OBS_MODE": "PSR"}, "SUBINT", "folded", "PSRCHIVE"),
        ({"CORRELAT": "DIFX"}, "ARRAY_GEOMETRY", "FITS-IDI", "importfitsidi"),
        ({}, "SINGLE DISH", "SDFITS", "dysh"),
        ({}, "TILEDATA", "metafits", "pyuvdata"),
        ({"MILLITIM": 0}, "", "MWA", "pyuvdata"),
        ({}, "SOURCES", "FITS image or table", "astropy"),
    ],
)
def test_kinds_of_fits_are_told_apart(fringe, tmp_path, cards, table, name, converter):
    rows = fits.BinTableHDU.from_columns([fits.Column("A", "E", array=[1])], name=table)
    fits.HDUList([fits.PrimaryHDU(header=fits.Header(cards)), rows]).writeto(tmp_path / "file")
    assert_named(fringe, "file", name, converter)


def test_visibilities_in_random_groups_are_uvfits(fringe, tmp_path):
    groups = fits.GroupData(np.ones((2, 1, 3), "f4"), parnames=["UU"], pardata=[[0.0, 1.0]])
    fits.GroupsHDU(groups).writeto(tmp_path / "file")
    assert_named(fringe, "file", "UVFITS", "write_uvh5")


def test_real_files_of_the_field_are_named(fringe, data):
    assert_named(fringe, next(data.glob("calibration/**/*omni.calfits")), "calfits", "UVCal")


@pytest.mark.parametrize(
    ("members", "name", "converter"),
    [
        (["table.dat", "SPECTRAL_WINDOW"], "Measurement Set", "write_uvh5"),
        (["table.dat"], "CASA table", "casacore"),
        (["header", "vartable", "visdata"], "MIRIAD", "write_uvh5"),
    ],
)
def test_a_folder_is_named_by_what_it_holds(fringe, tmp_path, members, name, converter):
    (tmp_path / "night").mkdir()
    for member in members:
        (tmp_path / "night" / member).touch()
    assert_named(fringe, "night", name, converter)


@pytest.mark.parametrize(("dataset", "name"), [("data", "FBH5"), ("Header/cal_type", "calh5")])
def test_a_layout_within_hdf5_is_named_above_its_arrays(fringe, tmp_path, dataset, name):
    with h5py.File(tmp_path / "file", "w") as file:
        file.create_dataset(dataset, data=np.ones((9, 1, 4), "f4")).attrs["fch1"] = 1500.0
    text = fringe("inspect", "file").stdout
    assert name in text
    assert "block: read_hdf5" in text


@pytest.mark.parametrize("content", [NOISE, b"\xff" * 400_000], ids=["noise", "all ones"])
def test_bare_bytes_are_given_no_name(fringe, tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    assert "no known format" in fringe("inspect", "file").stdout
