"""Visibilities with known interference, and clean ones that are hard to tell from it.

Amplitudes are in units of the noise of a real part. Each spoilt baseline holds one case.
"""

import numpy as np

TIMES, CHANNELS = 200, 128
T, C = np.ogrid[:TIMES, :CHANNELS]
FLAT = np.ones((TIMES, CHANNELS))


def boxes(rng, count, frames, channels):
    """Lines and bursts are spread evenly, and smaller boxes fall anywhere."""
    mask = 0 * FLAT
    for n in range(count):
        share = (n + rng.uniform(0.2, 0.8)) / count
        t = int((TIMES - frames) * (share if channels == CHANNELS else rng.random()))
        c = int((CHANNELS - channels) * (share if frames == TIMES else rng.random()))
        mask[t : t + frames, c : c + channels] = 1
    return mask


def bump(x, middle, width):
    return np.exp(-(((x - middle) / width) ** 2))


# The shape of each kind, and four amplitudes: from about AOFlagger's limit to well above it.
KINDS = {
    "blips": (lambda r: boxes(r, 200, 1, 1), [3, 4, 5, 7]),
    "lines": (lambda r: boxes(r, 6, TIMES, 1), [0.8, 1.1, 1.6, 3]),
    "short lines": (lambda r: boxes(r, 50, 8, 1), [1.6, 2.2, 3, 4.5]),
    "longer lines": (lambda r: boxes(r, 16, 40, 1), [1.2, 1.6, 2.2, 3.5]),
    "pulsed lines": (lambda r: boxes(r, 3, TIMES, 1) * (T % 10 < 3), [1.6, 2.2, 3, 5]),
    "sparse lines": (lambda r: boxes(r, 3, TIMES, 1) * (r.random(FLAT.shape) < 0.15), [2, 3, 4, 6]),
    "fading lines": (lambda r: boxes(r, 5, TIMES, 1) * np.sin(T / 9 + C) ** 2, [1.5, 2.5, 4, 10]),
    "drifting lines": (lambda r: (C - 0.12 * T) % 45 < 1, [1.6, 2.2, 3, 5]),
    "sweeps": (lambda r: (C - 1.5 * T) % 90 < 2, [2.2, 3, 4, 6]),
    "comb": (lambda r: (C % 4 == 1) * FLAT, [1.5, 2, 3, 6]),
    "bursts": (lambda r: boxes(r, 9, 1, CHANNELS), [0.8, 1.1, 1.6, 3]),
    "narrow bursts": (lambda r: boxes(r, 40, 1, 16), [1.4, 2, 2.8, 4]),
    "wider bursts": (lambda r: boxes(r, 16, 1, 50), [1.1, 1.5, 2.2, 3.5]),
    "long bursts": (lambda r: boxes(r, 2, 12, CHANNELS), [1, 1.6, 3, 8]),
    "small patches": (lambda r: boxes(r, 30, 4, 4), [1.6, 2.2, 3, 5]),
    "patches": (lambda r: boxes(r, 5, 20, 10), [1.3, 2, 3, 6]),
    "large patch": (lambda r: boxes(r, 1, 50, 30), [1.5, 2.5, 5, 15]),
    "narrow bands": (lambda r: boxes(r, 3, TIMES, 3), [0.8, 1.2, 2, 4]),
    "wide band": (lambda r: boxes(r, 1, TIMES, 25), [1.5, 3, 6, 20]),
    "band with skirts": (lambda r: bump(C, 90, 4) * FLAT, [1.5, 3, 6, 20]),
    "passages": (lambda r: (bump(T, 40, 2.5) + bump(T, 150, 6)) * FLAT, [1.5, 3, 6, 20]),
}

# The sky's amplitude, and how the interference varies and is shared between the products.
SCENES = {
    "noise": (0, "phase", [1, 1, 1, 1]),
    "polarised": (0, "steady", [1.25, 0, 0, 0]),
    "faint source": (2, "noise", [1, 1, 1, 1]),
    "bright source": (5, "phase", [1.3, 0, 0, 1.3]),
    "very bright source": (30, "steady", [0.8, 0.25, 0.25, 0.8]),
}

BAND = C / CHANNELS
# One antenna's gain in power, by frame and channel, and by their shares of the whole.
GAINS = {
    "flat": lambda r, t, c, age, band: 1,
    "arch": lambda r, t, c, age, band: np.sin(np.pi * (0.05 + 0.9 * band)),
    "bell": lambda r, t, c, age, band: bump(band, 0.5, 0.25),
    "edges": lambda r, t, c, age, band: np.tanh(15 * band + 0.1) * np.tanh(15 * (1 - band) + 0.1),
    "power law": lambda r, t, c, age, band: (1 + 3 * band) ** -2.5,
    "ripple": lambda r, t, c, age, band: 1 + 0.1 * np.sin(c / 2),
    "slow ripple": lambda r, t, c, age, band: 1 + 0.2 * np.sin(c / 5),
    "reflections": lambda r, t, c, age, band: 1 + 0.3 * np.sin(c / 3.2 + 7 * r.random()),
    "rough": lambda r, t, c, age, band: 1 + 0.05 * r.normal(size=c.shape),
    "gaps": lambda r, t, c, age, band: 1 - 0.5 * (c % 16 == 0),
    "scallops": lambda r, t, c, age, band: 1 - 0.5 * ((c % 16 - 7.5) / 8) ** 2,
    "notch": lambda r, t, c, age, band: 1 - 0.8 * bump(c, 50, 3),
    "step in the band": lambda r, t, c, age, band: 1 + 0.3 * (band > 0.55),
    "coarse channels": lambda r, t, c, age, band: (1 + 0.15 * r.normal(size=c.size))[c // 32],
    "spectral windows": lambda r, t, c, age, band: (
        r.uniform(0.7, 1.3, c.size)[c // 24] * (1 - 0.3 * (c % 24 / 11.5 - 1) ** 6)
    ),
    "missing channels": lambda r, t, c, age, band: np.where(
        (c % 16 < 3) | (abs(band - 0.6) < 0.08), np.nan, 1 / (1 + (7 * band - 3) ** 2)
    ),
    "missing frames": lambda r, t, c, age, band: np.where(r.random(t.shape) < 0.1, np.nan, 1 + age),
    "jitter": lambda r, t, c, age, band: 1 + 0.03 * r.normal(size=t.shape),
    "drift": lambda r, t, c, age, band: 1 + 0.3 * np.sin(t / 25),
    "wobble": lambda r, t, c, age, band: 1 + 0.1 * np.sin(t / 3),
    "doubling": lambda r, t, c, age, band: 1 + (age > 0.6),
    "gain control": lambda r, t, c, age, band: 1 + 0.4 * (t % 70) / 70,
    "attenuators": lambda r, t, c, age, band: np.where(age > r.uniform(0.1, 0.9), 0.25, 1),
}
# By how much the phases of three sources turn in a frame and in a channel.
BEATS = {"slow beats": 0.02, "beats": 0.06, "fast beats": 0.15}
CLEAN = [*GAINS, *BEATS]
CLEAN_PAIRS = np.column_stack(np.triu_indices(4))
PARALLEL = np.array([1, 0, 0, 1])


def noise(rng):
    return rng.normal(size=(TIMES, CHANNELS, 4, 2)) @ [1, 1j]


def fringes(rng, rate, fluxes):
    """Sources whose phases turn by about `rate` in a frame and in a channel."""
    turns = [rate * (rng.normal() * T + rng.normal() * C) + 7 * rng.random() for _ in fluxes]
    return np.exp(1j * np.stack(turns, axis=-1)) @ np.outer(fluxes, PARALLEL)


def spoilt(scene, strength, seed=0):
    """[time, channel, kind, product], and the interference's amplitude [time, channel, kind]."""
    rng = np.random.default_rng([strength + 4 * seed, *scene.encode()])
    sky, varies, shares = SCENES[scene]
    planes, amplitudes = [], []
    for shape, strengths in KINDS.values():
        turns = rng.random((TIMES if varies == "phase" else 1, CHANNELS, 1))
        wave = noise(rng) / np.sqrt(2) if varies == "noise" else np.exp(2j * np.pi * turns)
        amplitudes.append(strengths[strength] * shape(rng))
        plane = noise(rng) + fringes(rng, 0.007, [sky, 0.15 * sky])
        plane += amplitudes[-1][..., None] * wave * shares
        planes.append(plane * (1 + 0.3 * np.sin(np.pi * BAND))[..., None])
    return np.stack(planes, axis=2).astype("c8"), np.stack(amplitudes, axis=2) * max(shares)


def clean(scene, sky, frames=TIMES, channels=CHANNELS):
    """[time, channel, baseline, product] of four antennas, autocorrelations included."""
    rng = np.random.default_rng([sky, frames, channels, *scene.encode()])
    t, c = np.ogrid[:frames, :channels]
    fluxes = sky * np.array([1, 0.7, 0.4] if scene in BEATS else [1])
    gains, waves = [], []
    for _ in range(4):
        gain = GAINS.get(scene, GAINS["flat"])(rng, t, c, t / frames, c / channels)
        gains.append(np.sqrt(gain * rng.uniform(0.7, 1.3) + 0 * (t + c)))
        rates = BEATS.get(scene, 0) * rng.normal(size=(2, len(fluxes))) / np.sqrt(2)
        turns = t[..., None] * rates[0] + c[..., None] * rates[1] + 7 * rng.random(len(fluxes))
        waves.append(np.exp(1j * turns))
    planes = []
    for one, other in CLEAN_PAIRS:
        plane = rng.normal(size=(frames, channels, 4, 2)) @ [1, 1j]
        plane += ((waves[one].conj() * waves[other]) @ fluxes)[..., None] * PARALLEL
        if one == other:
            plane[..., ::3] = 150 + fluxes.sum() + np.sqrt(2) * plane[..., ::3].imag
            plane[..., 2] = plane[..., 1].conj()
        planes.append(plane * (gains[one] * gains[other])[..., None])
    return np.stack(planes, axis=2).astype("c8")
