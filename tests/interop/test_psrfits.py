"""read_psrfits beside the package `your`, on files that astropy writes."""

import numpy as np
import pytest
from astropy.io import fits
from replay import play, refusal
from your.formats.psrfits import PsrfitsFile

ROWS, SPECTRA, CHANNELS, TBIN = 3, 32, 16, 64e-6
MHZ = 1400 - 0.390625 * np.arange(CHANNELS)


def write(path, bits=8, pol_type="AA+BB", places=range(ROWS), primary=(), **cards):
    """Returns the codes, scales, offsets and weights, each as [row, time, pol, channel]."""
    pols = {"AA+BB": 1, "AABB": 2}.get(pol_type, 4)
    random = np.random.default_rng(bits)
    codes = random.integers(0, 2 ** min(bits, 15), (ROWS, SPECTRA, pols, CHANNELS))
    scales, offsets = random.uniform(1, 9, (2, ROWS, 1, pols, CHANNELS)).astype("f4")
    weights = random.choice([0, 0.5, 1, 1], (ROWS, 1, 1, CHANNELS))
    if bits < 8:
        each = 8 // bits
        stored = (codes.reshape(ROWS, -1, each) << bits * np.arange(each)[::-1]).sum(axis=-1)
    else:
        stored = codes.reshape(ROWS, -1)
    kind, dtype = {16: ("I", "i2"), 32: ("E", "f4")}.get(bits, ("B", "u1"))
    shape = (SPECTRA, pols, CHANNELS * min(bits, 8) // 8)

    def column(name, array, kind="E"):
        array = np.reshape(array, (ROWS, -1))
        return fits.Column(name, f"{array.shape[1]}{kind}", array=array)

    # `your` unpacks narrow samples in the right order only from a column without dimensions.
    dim = str(shape[::-1]) if bits >= 8 else None
    data = stored.astype(dtype).reshape(ROWS, *(shape if dim else [-1]))
    table = fits.BinTableHDU.from_columns(
        [
            column("OFFS_SUB", (np.array(places) + 0.5) * SPECTRA * TBIN, "D"),
            column("DAT_FREQ", np.tile(MHZ, ROWS)),
            column("DAT_WTS", weights),
            column("DAT_OFFS", offsets),
            column("DAT_SCL", scales),
            fits.Column("DATA", f"{stored.shape[1]}{kind}", dim=dim, array=data),
        ],
        name="SUBINT",
    )
    table.header.update(NPOL=pols, POL_TYPE=pol_type, TBIN=TBIN, NBITS=bits, NCHAN=CHANNELS)
    table.header.update(NSBLK=SPECTRA, NSUBOFFS=places[0], NCHNOFFS=0, CHAN_BW=-0.390625)
    table.header.update(cards)
    first = fits.PrimaryHDU()
    first.header.update(FITSTYPE="PSRFITS", OBS_MODE="SEARCH", TELESCOP="Parkes", OBSERVER="O'Neil")
    first.header.update(SRC_NAME="J0437/a", FRONTEND="UWL", BACKEND="Medusa", PROJID="P1", BMIN=0)
    first.header.update(FD_POLN="LIN", RA="04:37:15.9", DEC="-47:15:09.1", TRK_MODE="TRACK")
    first.header.update(OBSFREQ=MHZ.mean(), OBSNCHAN=CHANNELS, OBSBW=-6.25, STT_IMJD=60000)
    first.header.update({"DATE-OBS": "2023-02-25T00:00:10", "STT_SMJD": 10, "STT_OFFS": 0.25})
    first.header.update(primary)
    history = fits.BinTableHDU.from_columns([column("NSUB", np.zeros(ROWS))], name="HISTORY")
    fits.HDUList([first, history, table]).writeto(path)
    return codes, scales, offsets, weights


@pytest.mark.parametrize("bits", [2, 4, 8, 32])
def test_scales_offsets_and_weights_agree_with_your(fringe, bits):
    path = fringe.folder / "in.sf"
    *_, weights = write(path, bits, places=range(5, 5 + ROWS))
    theirs = PsrfitsFile([str(path)])
    played = play(fringe, "read_psrfits", path, gulp=21)
    expected = theirs.get_data(0, ROWS * SPECTRA)[:, 0]
    np.testing.assert_allclose(played.samples, expected, rtol=1e-6)
    assert np.array_equal(played.weights, np.repeat(weights[:, 0, 0] > 0, SPECTRA, axis=0))
    np.testing.assert_allclose(played.frequencies, 1e6 * MHZ)
    assert played.rate == 1 / TBIN
    since = (played.start - np.datetime64("2023-02-25")) / np.timedelta64(1, "s")
    assert since == pytest.approx((theirs.tstart - 60000) * 86400, abs=2e-6)
    assert "warning" not in played.log


@pytest.mark.parametrize(
    ("bits", "pol_type", "cards"),
    [(1, "AABB", {"ZERO_OFF": 0.5}), (8, "IQUV", {"SIGNINT": 1}), (16, "AABBCRCI", {"NSTOT": 90})],
)
def test_each_polarisation_follows_the_definition(fringe, bits, pol_type, cards):
    codes, scales, offsets, weights = write(fringe.folder / "in.sf", bits, pol_type, **cards)
    if "SIGNINT" in cards:
        codes = codes.astype("i1")
    expected = np.concatenate(((codes - cards.get("ZERO_OFF", 0)) * scales + offsets) * weights)
    played = play(fringe, "read_psrfits", fringe.folder / "in.sf")
    assert played.axes == ["time", "pol" if pol_type == "AABB" else "product", "channel"]
    np.testing.assert_allclose(played.samples, expected[: cards.get("NSTOT")], rtol=1e-6, atol=1e-4)


def test_a_lost_row_is_missing_and_files_follow_on(fringe):
    paths = [fringe.folder / name for name in ("1.sf", "2.sf")]
    write(paths[0], places=[0, 1, 3])
    write(paths[1], places=[4, 5, 6])
    played = play(fringe, "read_psrfits", paths)
    assert len(played.sequences) == 1
    assert list(played.weights.reshape(7, -1).any(axis=1)) == [1, 1, 0, 1, 1, 1, 1]


def test_a_file_that_was_cut_short_gives_its_whole_rows(fringe):
    path = fringe.folder / "in.sf"
    write(path)
    with fits.open(path) as file:
        end = file["SUBINT"].fileinfo()["datLoc"] + 2 * file["SUBINT"].header["NAXIS1"] + 9
    path.write_bytes(path.read_bytes()[:end])
    played = play(fringe, "read_psrfits", path)
    assert len(played.samples) == 2 * SPECTRA
    assert "was not finished" in played.log


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"primary": {"OBS_MODE": "PSR"}}, "only search mode"),
        ({"NSBLK": 33}, "NSBLK"),
        ({"NBITS": 16}, "NBITS"),
        ({"TBIN": "*"}, "has no TBIN"),
        ({"pol_type": "ABCD"}, "POL_TYPE"),
        ({"places": [0, 2, 1]}, "OFFS_SUB of row 3"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(fringe, settings, cause):
    write(fringe.folder / "in.sf", **settings)
    assert cause in refusal(fringe, 1, "read_psrfits", fringe.folder / "in.sf")


def test_a_real_file_agrees_with_your_and_with_its_filterbank(fringe, data):
    path = data / "pulses/28.fits"
    played = play(fringe, "read_psrfits", path)
    assert np.array_equal(played.samples, PsrfitsFile([str(path)]).get_data(0, 7 * 789)[:, 0])
    filterbank = play(fringe, "read_sigproc", data / "pulses/28.fil")
    assert np.array_equal(played.samples[:5120], filterbank.samples)
    assert abs(played.start - filterbank.start) < np.timedelta64(2, "us")
    assert "block: read_psrfits" in fringe("inspect", path).stdout
