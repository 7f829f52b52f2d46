"""flag_visibilities beside AOFlagger's default strategy, on the same injected interference."""

import os
import shutil
import subprocess

import h5py
import interference
import numpy as np
import pytest
from interference import CHANNELS, TIMES

PAIRS = np.column_stack(np.triu_indices(4, 1))
SHAPE = (TIMES, CHANNELS, len(PAIRS), 4)
needs_aoflagger = pytest.mark.skipif(not shutil.which("aoflagger"), reason="no AOFlagger")
WHOLE_SURVEY = "FRINGE_RFI_SURVEY" in os.environ

# Each kind's times, channels and amplitudes, in units of the noise of a real part.
KINDS = {
    "narrow": [(np.s_[:], 9, 30), (np.s_[40:150], 31, 8), (np.s_[:], np.s_[50:53], 6)],
    "broad": [(20, np.s_[:], 20), (90, np.s_[:], 3), (np.s_[170:173], np.s_[30:100], 5)],
    "faint": [(np.s_[:], 70, 1.8), (np.s_[:], 85, 1.4), (np.s_[30:190], 118, 2.2)],
    "patches": [(np.s_[100:130], np.s_[95:110], 12), (np.s_[60:63], np.s_[15:19], 8)],
}


def observe(sky, seed=0):
    """Clean and spoilt visibilities, and where each kind lies. It is on all baselines."""
    rng = np.random.default_rng(seed)
    t, c, b, p = np.ogrid[tuple(slice(size) for size in SHAPE)]
    fringes = np.exp(1j * (0.03 * t + 0.05 * c) * (b + 1)) * (
        1 + 0.3 * np.exp(0.004j * b * (t + c))
    )
    clean = rng.normal(size=SHAPE) + 1j * rng.normal(size=SHAPE) + sky * fringes * (p % 3 == 0)
    spoilt, places = clean.copy(), {}
    for kind, parts in KINDS.items():
        places[kind] = np.zeros(SHAPE, bool)
        for times, channels, amplitude in parts:
            where = (times, channels)
            spoilt[where] += amplitude * np.exp(2j * np.pi * rng.random(spoilt[where].shape))
            places[kind][where] = True
    bandpass = 1 + 0.3 * np.sin(np.pi * c / CHANNELS)
    return (bandpass * clean).astype("c8"), (bandpass * spoilt).astype("c8"), places


def flags_of_fringe(fringe, vis, device, pairs=None, window=128):
    """Without `pairs` each baseline is an autocorrelation, so that the others cannot help."""
    pairs = [[n, n] for n in range(vis.shape[2])] if pairs is None else pairs.tolist()
    with h5py.File(fringe.folder / "in.h5", "w") as file:
        file["data"] = vis
    pipeline = f"""blocks:
      - {{block: read_hdf5, path: in.h5, sample_rate: 1 Hz,
         axes: [time, channel, baseline, product],
         products: [XX, XY, YX, YY], conjugate: false, baselines: {pairs}}}
      - {{block: flag_visibilities, window: {window} s}}
      - {{block: write_hdf5, path: out.h5}}"""
    fringe.run(pipeline, "--force", device=device)
    with h5py.File(fringe.folder / "out.h5") as file:
        assert np.array_equal(file["data"], vis, equal_nan=True)
        return file["weights"][:].reshape(vis.shape) < 0


def write_measurement_set(tables, path, vis):
    times, channels, baselines, products = vis.shape
    pairs = np.column_stack([np.zeros(baselines, int), 1 + np.arange(baselines)])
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
    shutil.rmtree(path, ignore_errors=True)
    tables = pytest.importorskip("casacore.tables")
    write_measurement_set(tables, path, vis)
    strategy = "/usr/share/aoflagger/strategies/generic-default.lua"
    subprocess.run(["aoflagger", "-strategy", strategy, path], check=True, capture_output=True)
    with tables.table(str(path), ack=False) as ms:
        return ms.getcol("FLAG").reshape(TIMES, -1, CHANNELS, 4).transpose(0, 2, 1, 3)


@needs_aoflagger
@pytest.mark.parametrize("sky", [0, 6])
def test_it_finds_what_aoflagger_finds_and_spares_clean_data(fringe, device, sky):
    clean, spoilt, places = observe(sky)
    ours = flags_of_fringe(fringe, spoilt, device, PAIRS)
    theirs = flags_of_aoflagger(fringe.folder, spoilt)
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
    assert flags_of_fringe(fringe, clean, device, PAIRS).mean() < 0.005


def shares(flags, where):
    return (flags[..., 0] & where).sum(axis=(0, 1)) / where.sum(axis=(0, 1))


def compare(fringe, device, scene, strength, seed=0):
    """[Fringe or AOFlagger, kind]: the shares that are found, and those of clean samples lost."""
    vis, amplitudes = interference.spoilt(scene, strength, seed)
    flags = flags_of_fringe(fringe, vis, device), flags_of_aoflagger(fringe.folder, vis)
    return [
        [shares(each, where) for each in flags] for where in (amplitudes > 0.5, amplitudes < 0.05)
    ]


def short_kinds(ours, theirs):
    return {
        kind: f"{one:.2f} of {other:.2f}"
        for kind, one, other in zip(interference.KINDS, ours, theirs, strict=True)
        if one < 0.95 * other and other > 0.1
    }


@needs_aoflagger
@pytest.mark.parametrize("scene", ["faint source", "bright source"])
def test_one_baseline_is_enough_for_every_kind(fringe, device, scene):
    found, (lost, _) = np.mean([compare(fringe, device, scene, 2, seed) for seed in range(3)], 0)
    assert not short_kinds(*found)
    assert lost.mean() < 0.01


@needs_aoflagger
@pytest.mark.skipif(not WHOLE_SURVEY, reason="FRINGE_RFI_SURVEY is not set")
def test_every_kind_is_found_in_the_whole_survey(fringe, device):
    in_all = 0
    for scene in interference.SCENES:
        found, lost = np.mean(
            [[compare(fringe, device, scene, n, seed) for n in range(4)] for seed in (3, 4, 5)], 0
        ).transpose(1, 2, 0, 3)
        print(f"\n{scene}: found {found.mean((1, 2)).round(3)}, lost {lost.mean((1, 2)).round(4)}")
        print("short by kind:", short_kinds(*found.mean(1)))
        print("short by strength:", [short_kinds(*found[:, n]) for n in range(4)])
        assert found[0].mean() > found[1].mean() and lost[0].mean() < 0.01
        in_all += found.mean(1) / len(interference.SCENES)
    print(f"the worst kind has {min(in_all[0] / in_all[1]):.3f} of AOFlagger's share")
    assert not short_kinds(*in_all)


# The sky's amplitude, the frames, the channels and the window.
CLEAN_CASES = [(5, 60, 128, 128), (50, 10, 256, 128), (0, 100, 16, 128)]
if WHOLE_SURVEY:
    CLEAN_CASES += [(sky, TIMES, CHANNELS, 128) for sky in (0, 3, 10, 100)] + [(10, 600, 64, 2)]


@pytest.mark.parametrize(("sky", "frames", "channels", "window"), CLEAN_CASES)
def test_no_clean_scene_loses_a_hundredth(fringe, device, sky, frames, channels, window):
    lost, they_lost = {}, []
    for scene in interference.CLEAN:
        # It takes four frames of a window to tell a step in the gain from a burst.
        if min(frames, window) < 16 and scene in ("doubling", "gain control", "attenuators"):
            continue
        vis = interference.clean(scene, sky, frames, channels)
        there = np.isfinite(vis)
        flags = flags_of_fringe(fringe, vis, device, interference.CLEAN_PAIRS, window)
        lost[scene] = flags[there].mean()
        if frames == TIMES and shutil.which("aoflagger"):
            they_lost.append(flags_of_aoflagger(fringe.folder, vis)[there].mean())
    worst = max(lost, key=lost.get)
    print(f"\nlost {np.mean([*lost.values()]):.4f}, and {lost[worst]:.4f} with {worst}")
    if they_lost:
        print(f"AOFlagger loses {np.mean(they_lost):.4f}")
    assert {scene: share for scene, share in lost.items() if share >= 0.01} == {}


def test_bright_sources_that_beat_are_not_taken_for_interference(fringe, device):
    rng = np.random.default_rng(3)
    skies = [interference.fringes(rng, 0.04, [50, 35, 20]) + interference.noise(rng) for _ in PAIRS]
    assert flags_of_fringe(fringe, np.stack(skies, 2).astype("c8"), device, PAIRS).mean() < 0.01
