"""flag_visibilities beside AOFlagger's default strategy, on the same injected interference."""

import shutil
import subprocess

import h5py
import numpy as np
import pytest
from casacore import tables

TIMES, CHANNELS, ANTENNAS = 200, 128, 4
PAIRS = np.array([(a, b) for a in range(ANTENNAS) for b in range(a + 1, ANTENNAS)])
SHAPE = (TIMES, CHANNELS, len(PAIRS), 4)

# Each kind's times, channels and amplitudes, in units of the noise of a real part.
KINDS = {
    "narrow": [(np.s_[:], 9, 30), (np.s_[40:150], 31, 8), (np.s_[:], np.s_[50:53], 6)],
    "broad": [(20, np.s_[:], 20), (90, np.s_[:], 3), (np.s_[170:173], np.s_[30:100], 5)],
    "faint": [(np.s_[:], 70, 1.8), (np.s_[:], 85, 1.4), (np.s_[30:190], 118, 2.2)],
    "patches": [(np.s_[100:130], np.s_[95:110], 12), (np.s_[60:63], np.s_[15:19], 8)],
}


def observe(sky, common, seed=0):
    """Clean and spoilt visibilities, and where each kind lies: on all baselines, or on one."""
    rng = np.random.default_rng(seed)
    t, c, b, p = np.ogrid[tuple(slice(size) for size in SHAPE)]
    fringes = np.exp(1j * (0.03 * t + 0.05 * c) * (b + 1)) * (
        1 + 0.3 * np.exp(0.004j * b * (t + c))
    )
    clean = rng.normal(size=SHAPE) + 1j * rng.normal(size=SHAPE) + sky * fringes * (p % 3 == 0)
    spoilt, places = clean.copy(), {}
    for kind, parts in KINDS.items():
        places[kind] = np.zeros(SHAPE, bool)
        for n, (times, channels, amplitude) in enumerate(parts):
            where = (times, channels, np.s_[:] if common else n)
            spoilt[where] += amplitude * np.exp(2j * np.pi * rng.random(spoilt[where].shape))
            places[kind][where] = True
    bandpass = 1 + 0.3 * np.sin(np.pi * c / CHANNELS)
    return (bandpass * clean).astype("c8"), (bandpass * spoilt).astype("c8"), places


def flags_of_fringe(fringe, vis, device):
    with h5py.File(fringe.folder / "in.h5", "w") as file:
        file["data"] = vis
    pipeline = f"""blocks:
      - {{block: read_hdf5, path: in.h5, sample_rate: 1 Hz,
         axes: [time, channel, baseline, product],
         products: [XX, XY, YX, YY], conjugate: false, baselines: {PAIRS.tolist()}}}
      - {{block: flag_visibilities}}
      - {{block: write_hdf5, path: out.h5}}"""
    fringe.run(pipeline, "--force", device=device)
    with h5py.File(fringe.folder / "out.h5") as file:
        assert np.array_equal(file["data"], vis)
        return file["weights"][:].reshape(vis.shape) < 0


def write_measurement_set(path, vis, pairs):
    times, channels, _, products = vis.shape
    data = tables.makearrcoldesc("DATA", 0j, shape=[channels, products], valuetype="complex")
    rows = times * len(pairs)
    with tables.default_ms(str(path), tables.maketabdesc(data)) as ms:
        ms.addrows(rows)
        ms.putcol("DATA", vis.transpose(0, 2, 1, 3).reshape(rows, channels, products))
        ms.putcol("FLAG", np.zeros((rows, channels, products), bool))
        ms.putcol("TIME", 5e9 + np.repeat(np.arange(times), len(pairs)))
        ms.putcol("ANTENNA1", np.tile(pairs[:, 0], times))
        ms.putcol("ANTENNA2", np.tile(pairs[:, 1], times))
    widths = np.full((1, channels), 1e5)
    hz = 150e6 + np.cumsum(widths, axis=1)
    for name, columns in {
        "ANTENNA": {"POSITION": np.ones((pairs.max() + 1, 3))},
        "SPECTRAL_WINDOW": {"NUM_CHAN": [channels], "CHAN_FREQ": hz, "CHAN_WIDTH": widths}
        | {"EFFECTIVE_BW": widths, "RESOLUTION": widths},
        "POLARIZATION": {"NUM_CORR": [4], "CORR_TYPE": np.array([[9, 10, 11, 12]])},
        "DATA_DESCRIPTION": {"POLARIZATION_ID": [0]},
        "FIELD": {key: np.zeros((1, 1, 2)) for key in ("DELAY_DIR", "PHASE_DIR")},
        "OBSERVATION": {"TELESCOPE_NAME": ["Test"]},
    }.items():
        with tables.table(f"{path}/{name}", readonly=False, ack=False) as table:
            table.addrows(len(next(iter(columns.values()))))
            for column, values in columns.items():
                table.putcol(column, values)


def flags_of_aoflagger(folder, vis):
    path = folder / "peer.ms"
    write_measurement_set(path, vis, PAIRS)
    strategy = "/usr/share/aoflagger/strategies/generic-default.lua"
    subprocess.run(["aoflagger", "-strategy", strategy, path], check=True, capture_output=True)
    with tables.table(str(path), ack=False) as ms:
        return ms.getcol("FLAG").reshape(TIMES, len(PAIRS), CHANNELS, 4).transpose(0, 2, 1, 3)


@pytest.mark.skipif(not shutil.which("aoflagger"), reason="no AOFlagger")
@pytest.mark.parametrize(("sky", "common"), [(0, True), (0, False), (6, True), (6, False)])
def test_it_finds_what_aoflagger_finds_and_spares_clean_data(fringe, device, sky, common):
    clean, spoilt, places = observe(sky, common)
    ours, theirs = (
        flags_of_fringe(fringe, spoilt, device),
        flags_of_aoflagger(fringe.folder, spoilt),
    )
    for kind, place in places.items():
        print(kind, f"Fringe {ours[place].mean():.3f}, AOFlagger {theirs[place].mean():.3f}")
    untouched = ~np.any(list(places.values()), axis=0)
    print(
        f"elsewhere Fringe {ours[untouched].mean():.4f}, AOFlagger {theirs[untouched].mean():.4f}"
    )
    for kind, place in places.items():
        assert (ours & theirs)[place].sum() >= 0.95 * theirs[place].sum(), kind
    assert theirs[~untouched].mean() > 0.5
    assert ours[untouched].mean() < 0.01
    assert flags_of_fringe(fringe, clean, device).mean() < 0.003
