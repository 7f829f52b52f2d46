"""Directions that move: against astropy, and through the blocks and files that take one."""

import json

import numpy as np
import pytest
from astropy import units
from astropy.coordinates import AltAz, EarthLocation, get_body
from astropy.io import fits
from astropy.time import Time
from astropy.utils import iers
from pyuvdata import UVData
from visibilities import C, describe, layout, load, source_of, telescope, through

iers.conf.auto_download = False
LOCATION = EarthLocation.from_geodetic(6.9, 52.9, 50)
NOON = "2025-09-01T11:00:00Z"
TRACK = "Time (UTC);Az (deg);El (deg)\r\n" + "".join(
    f"2025-09-01 11:00:{n:02};{350 + n - 360 * (n >= 10)},0;{40 + n / 2:.1f}\r\n".replace(".", ",")
    for n in range(0, 21, 2)
)
TRACK_IN_DAYS = "MJD,az,el\n" + "".join(
    f"{60919 + (11 * 3600 + n) / 86400!r},{350 + n},{40 + n / 2}\n" for n in range(0, 21, 2)
)
TRACK_IN_MINUTES = "time,az,el\n" + "".join(
    f"2025-09-01T11:00:{n:02},{349 + n}:59:59.999999,{40 + n // 2}°{30 * (n % 2)}′\n"
    for n in range(21)
)


def seen_direction(fringe, direction, start, frames=1):
    """East, north and up in each second, from the phases of baselines of one metre and longer."""
    steps = np.repeat([0.2, 200.0], 3)[:, None] * np.tile(np.eye(3), (2, 1))
    moment = Time(start.rstrip("Z"))
    table = iers.earth_orientation_table.get()
    earth = {
        "dut1": f"{table.ut1_utc(moment).value} s",
        "polar_motion": [f"{x.value} arcsec" for x in table.pm_xy(moment)],
    }
    blocks = [
        source_of(fringe, np.zeros((frames, 2, 28, 4)), [C, 2 * C], start_time=start),
        {"block": "predict", "sources": [direction]},
    ]
    positions = np.r_[np.zeros((1, 3)), steps]
    turns = np.angle(
        through(fringe, positions, blocks, telescope=telescope(positions) | earth).data[
            :, 0, 1:7, 0
        ]
    ) / (2 * np.pi)
    return (turns[:, 3:] + np.round(1000 * turns[:, :3] - turns[:, 3:])) / 200


def unit_vector(azimuth, elevation):
    return np.array(
        [
            np.cos(elevation) * np.sin(azimuth),
            np.cos(elevation) * np.cos(azimuth),
            np.sin(elevation),
        ]
    ).T


@pytest.mark.parametrize(
    "body", ["sun", "moon", "mercury", "venus", "mars", "jupiter", "saturn", "uranus", "neptune"]
)
def test_bodies_are_where_astropy_puts_them(fringe, body):
    hours = Time("2025-09-01") + np.arange(0, 24, 3) * units.hour + 0.5 * units.s
    places = get_body(body, hours, LOCATION).transform_to(AltAz(obstime=hours, location=LOCATION))
    best = np.argmax(places.alt)
    found = seen_direction(
        fringe, {"body": body.title()}, (hours[best] - 0.5 * units.s).isot + "Z"
    )[0]
    off_arcsec = (
        np.degrees(np.linalg.norm(found - unit_vector(places.az.rad[best], places.alt.rad[best])))
        * 3600
    )
    assert off_arcsec < 0.05


@pytest.mark.parametrize(
    "table", [TRACK, TRACK_IN_DAYS, TRACK_IN_MINUTES], ids=["utc", "mjd", "dms"]
)
def test_an_ephemeris_is_followed_between_its_rows_and_through_north(fringe, table):
    fringe.write(table, "track.csv")
    seconds = np.arange(20) + 0.5
    expected = unit_vector(np.radians(350 + seconds), np.radians(40 + seconds / 2))
    assert (
        np.abs(seen_direction(fringe, {"ephemeris": "track.csv"}, NOON, 20) - expected).max() < 1e-6
    )


def tracking(direction, seconds=4):
    return [
        {
            "block": "simulate",
            "name": "sky",
            "channels": 2,
            "sample_rate": 500,
            "center_frequency": 15e7,
            "start_time": NOON,
            "duration": f"{seconds} s",
            "sources": [direction],
            "noise": 0,
        },
        {"block": "delay", "phase_center": direction},
        {"block": "correlate", "integration": "1 s"},
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "direction, kind",
    [
        ({"body": "sun"}, "ephem"),
        ({"azimuth": "100 deg", "elevation": "50 deg"}, "driftscan"),
        ({"ephemeris": "track.csv"}, "ephem"),
    ],
)
def test_a_moving_centre_is_tracked_stored_and_read_again(fringe, device, direction, kind):
    fringe.write(TRACK, "track.csv")
    sinks = [
        {"block": "write_uvh5", "path": "vis.uvh5"},
        {"block": "write_hdf5", "input": "correlate", "path": "vis.h5"},
        {"block": "image", "input": "correlate", "size": 64, "field_of_view": "20 deg"},
        {"block": "write_fits", "path": "sky.fits"},
        {"block": "beamform", "input": "sky", "directions": [direction], "name": "beam"},
    ]
    positions = layout(5, across=10)
    beam = through(fringe, positions, tracking(direction) + sinks, device)
    stored = UVData.from_file(fringe.folder / "vis.uvh5")
    assert stored.phase_center_catalog[0]["cat_type"] == kind
    assert np.abs(np.angle(stored.data_array[..., 0])).max() < 3e-3
    assert np.mean(np.abs(beam.data) ** 2) > 0.98 * 25 * np.abs(stored.data_array[..., 0]).mean()
    if "body" in direction:
        sun = get_body("sun", Time(NOON.rstrip("Z")), LOCATION)
        assert fits.getheader(next(fringe.folder.glob("sky*.fits")))["CRVAL2"] == pytest.approx(
            sun.dec.deg, abs=0.01
        )
    for reader in [
        {"block": "read_uvh5", "path": "vis.uvh5"},
        {"block": "read_hdf5", "path": "vis.h5"},
    ]:
        blocks = [
            reader,
            {"block": "predict", "sources": [direction]},
            {"block": "write_hdf5", "path": "model.h5"},
        ]
        fringe.run(json.dumps({"blocks": blocks}), "--force")
        assert np.abs(load(fringe.folder / "model.h5").data[..., 0] - 1).max() < 1e-3


@pytest.mark.parametrize(
    "table, seconds, cause",
    [
        (TRACK, 40, "does not cover the data"),
        ("time,az,el\n2025-09-01T11:00:00,1,2\n", 1, "at least two rows"),
        ("time,az,el\n2025-09-01T11:00:05,1,2\n2025-09-01T11:00:00,1,2\n", 1, "track.csv:3: "),
        ("az,el\n1,2\n3,4\n", 1, "'time', 'azimuth' and 'elevation'"),
    ],
)
def test_an_ephemeris_that_cannot_serve_is_refused(fringe, table, seconds, cause):
    fringe.write(table, "track.csv")
    assert (
        cause
        in fringe.run(
            describe(layout(3), tracking({"ephemeris": "track.csv"}, seconds)), status=2
        ).stderr
    )
