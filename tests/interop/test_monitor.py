"""A running pipeline over HTTP, on loopback or in a network namespace of the test's own."""

import contextlib
import http.client
import json
import re
import shutil
import signal
import subprocess
import time

import h5py
import numpy as np
import pytest

NAME = 'v<img src=x onerror="alert(1)">\\'
LIVE = f"""
name: <b>night</b>
telescope:
  name: Demo
  location: {{latitude: 52.9 deg, longitude: 6.9 deg, height: 50 m}}
  antennas: antennas.csv
blocks:
  - block: simulate
    sample_rate: 8192 Hz
    center_frequency: 150 MHz
    start_time: 2025-09-01T21:00:00Z
    sources: [{{l: 0.3125, m: 0.125, flux: 1}}]
    repeat: true
    period: 1024 samples
    gulp: 256
  - {{block: throttle}}
  - {{block: channelize, channels: 8, taps: 1}}
  - {{block: correlate, name: '{NAME}', integration: 128 samples}}
  - {{block: write_hdf5, path: vis.h5}}
  - {{block: image, input: '{NAME}', size: 32}}
  - {{block: discard}}
"""
CHANGE = json.dumps({"block": "channelize", "param": "gain.gains", "value": 2})
AS_JSON = {"Content-Type": "application/json"}


class Monitor:
    def __init__(self, process):
        self.process = process
        self.port = int(self.log_until(r"monitor at http://127.0.0.1:(\d+)/")[1])

    def log_until(self, pattern):
        for line in self.process.stderr:
            if found := re.search(pattern, line):
                return found
        raise AssertionError(f"the run ended without logging {pattern}")

    def ask(self, path, body=None, headers=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, 30)) as link:
            link.request("POST" if body else "GET", path, body, headers or {})
            reply = link.getresponse()
            return reply.status, reply.read().decode()

    def until(self, path, ready):
        for _ in range(1200):
            if ready(answer := json.loads(self.ask(path)[1])):
                return answer
            time.sleep(0.05)
        raise AssertionError(answer)


@contextlib.contextmanager
def monitored(fringe, pipeline, *args, device="cpu"):
    shutil.copy(fringe.configs / "demo-antennas.csv", fringe.folder / "antennas.csv")
    command = [fringe.program, "run", fringe.write(pipeline), "--device", device, "--monitor", "0"]
    with subprocess.Popen(
        [*command, *args], cwd=fringe.folder, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield Monitor(process)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()


def test_status_metrics_and_previews_show_the_run(fringe, device):
    with monitored(fringe, LIVE, "--set", "channelize.delay.cables=true", device=device) as monitor:
        plots = monitor.until("/previews", lambda plots: all(plot["values"] for plot in plots))
        status = monitor.until("/status", lambda status: status["bottleneck"])
        assert monitor.ask("/health") == (200, "ok\n")
        metrics = monitor.ask("/metrics")[1]
    assert status["status"] == "running"
    assert all(0 <= ring["fill"] <= 1 for ring in status["rings"])
    escaped = NAME.replace("\\", "\\\\").replace('"', '\\"')
    assert f'fringe_block_frames_total{{block="{escaped}"}} ' in metrics
    sample = r'fringe_\w+(\{(\w+="([^"\\]|\\.)*",?)+\})? [-+.e\d]+'
    assert all(re.fullmatch(f"# .*|{sample}", line) for line in metrics.splitlines())

    by_kind = {plot["kind"]: plot for plot in plots}
    with h5py.File(fringe.folder / "vis.h5") as file:
        vis = file["data"][:]
    spectrum = np.array(by_kind["spectrum"]["values"][:8])
    assert np.isclose(abs(vis[:, :, 0, 0]), spectrum).all(axis=1).any()
    phase = np.array(by_kind["phase"]["values"][:8])
    assert np.isclose(np.angle(vis[:, :, 1, 0]), phase, atol=1e-5).all(axis=1).any()
    image = np.array(by_kind["image"]["values"], float).reshape(32, 32)
    assert np.unravel_index(np.nanargmax(image), image.shape) == (31 - 18, 31 - 21)


def test_a_change_applies_from_its_sample_time(fringe, device):
    with monitored(fringe, LIVE, device=device) as monitor:
        due = int(json.loads(monitor.ask("/status")[1])["stream_s"]) + 2
        at = f"2025-09-01T21:00:{due:02}Z"
        fringe("set", monitor.port, "channelize.gain.gains=2", "--at", at)
        assert "cannot change" in fringe("set", monitor.port, "channelize.taps=2", status=2).stderr
        assert "gains" in fringe("set", monitor.port, "channelize.gain.gains=x", status=2).stderr
        monitor.until("/status", lambda status: status["stream_s"] > due + 0.5)
    with h5py.File(fringe.folder / "vis.h5") as file:
        power = file["data"][:, :, 0, 0].real.mean(axis=1) / file["data"][0, :, 0, 0].real.mean()
    np.testing.assert_allclose(power[: 8 * due], 1, rtol=1e-3)
    np.testing.assert_allclose(power[8 * due : 8 * due + 2], 4, rtol=1e-3)


def test_changes_of_one_map_keep_their_own_times(fringe):
    pipeline = """blocks:
      - {block: simulate, sample_rate: 100 Hz, start_time: 2025-01-01T00:00:00Z, gulp: 10}
      - {block: throttle}
      - {block: map, expression: "0 * abs(x) + a + b", scalars: {a: 0, b: 0}}
      - {block: write_hdf5, path: out.h5}"""
    with monitored(fringe, pipeline) as monitor:
        due = int(json.loads(monitor.ask("/status")[1])["stream_s"]) + 3
        fringe("set", monitor.port, "map.scalars.a=1", "--at", f"2025-01-01T00:00:{due:02}Z")
        fringe("set", monitor.port, "map.scalars.b=10")
        monitor.until("/status", lambda status: status["stream_s"] > due + 0.5)
    with h5py.File(fringe.folder / "out.h5") as file:
        assert file["data"][100 * due - 1 : 100 * due + 1, 0, 0].tolist() == [10, 11]


STEERED = """
telescope:
  name: Demo
  location: {latitude: 52.9 deg, longitude: 6.9 deg, height: 50 m}
  antennas: antennas.csv
blocks:
  - block: simulate
    sample_rate: 8192 Hz
    center_frequency: 150 MHz
    start_time: 2025-09-01T21:00:00Z
    gulp: 256
  - {block: throttle}
  - {block: channelize, channels: 8, taps: 1, delay: {phase_center: {ra: 1h, dec: 80d}}}
  - {block: select, antennas: [A00, A01, A02]}
  - {block: correlate, integration: 128 samples}
  - {block: flag, antennas: [A01]}
  - {block: select, name: pairs, axes: {baseline: [1, 2]}}
  - {block: write_hdf5, path: vis.h5}
  - {block: dump, path: dump.h5, keep: 60 s, input: pairs}
"""


def test_no_accepted_change_fails_the_run(fringe):
    with h5py.File(fringe.folder / "gains.h5", "w") as file:
        file["data"] = np.ones(32)
    with monitored(fringe, STEERED) as monitor:

        def change(setting, *args, status=0):
            return fringe("set", monitor.port, setting, *args, status=status).stderr

        assert "flag: 'antennas' has 'A01'" in change("select.antennas=[A00,A03,A04]", status=2)
        change("select.antennas=[A00,A01,A04]")
        assert "no antenna" in change("flag.antennas=[A02]", status=2)
        change("flag.antennas=[A04]")
        model = f"channelize.delay={{polynomials: {{delay: {[[0]] * 32}}}}}"
        assert "two models" in change(model, status=2)

        due = int(json.loads(monitor.ask("/status")[1])["stream_s"]) + 3
        change("channelize.gain.gains={path: gains.h5}", "--at", f"2025-09-01T21:00:{due:02}Z")
        (fringe.folder / "gains.h5").unlink()
        monitor.log_until("a change of 'gain.gains' was not made: .*gains.h5")
        change("channelize.gain.gains=2")


def test_every_change_that_keeps_the_shape_is_made(fringe, device):
    pipeline = (
        STEERED[: STEERED.index("  - {block: channelize")]
        + """  - {block: channelize, channels: 8, taps: 2}
  - {block: delay, cables: false, polynomials: {delay: %s}}
  - {block: gain, gains: 1}
  - {block: flag_rfi}
  - {block: flag}
  - {block: select, axes: {channel: "0:4"}}
  - {block: beamform, directions: [{l: 0, m: 0}]}
  - {block: map, expression: x * c, scalars: {c: 1}}
  - {block: write_hdf5, path: out.h5}
"""
        % ([[0]] * 32)
    )
    settings = [
        "channelize.gain.gains=2",
        f"channelize.gain.gains={[*range(1, 33)]}",
        f"delay.polynomials.delay={[[1e-6, 1e-9, 1e-12]] * 32}",
        f"delay.polynomials.phase={[[1]] * 32}",
        f"gain.gains={[[[1, 0, 2, 3, 1, 1, 1, 1]] * 2] * 32}",
        "gain.gains=0",
        "gain.gains=1",
        "flag_rfi.threshold=9",
        "flag.antennas=[A03/x]",
        "flag.antennas=[]",
        "select.axes={channel: [7, 0, 3, 1]}",
        "beamform.directions=[{ra: 1h, dec: 80d}]",
        "beamform.directions=[{azimuth: 10 deg, elevation: 50 deg}]",
        "map.scalars.c=0",
    ]
    with monitored(fringe, pipeline, device=device) as monitor:
        for setting in settings:
            fringe("set", monitor.port, setting)
            # A file does not record a value that was replaced before any of its frames.
            due = json.loads(monitor.ask("/status")[1])["blocks"][-1]["frames"] + 512
            monitor.until("/status", lambda status, due=due: status["blocks"][-1]["frames"] > due)
    made = set()
    for path in fringe.folder.glob("out*.h5"):
        with h5py.File(path) as file:
            made |= {
                tuple(event.attrs[key] for key in ("block", "param", "value"))
                for event in file["events"].values()
            }
    assert len(made) == len(settings)


def test_other_baselines_go_to_another_file(fringe):
    def written(status):
        return next(each["frames"] for each in status["blocks"] if each["name"] == "dump")

    with monitored(fringe, STEERED) as monitor:
        for setting in ["pairs.axes.baseline=[1,4]", "dump.trigger=now", None]:
            before = written(json.loads(monitor.ask("/status")[1]))
            monitor.until("/status", lambda status, before=before: written(status) > before + 3)
            if setting:
                fringe("set", monitor.port, setting)
    for names in (["vis.h5", "vis-2.h5"], sorted(fringe.folder.glob("dump-*"))):
        for name, pairs in zip(names, [[[0, 1], [0, 2]], [[0, 1], [1, 2]]], strict=True):
            with h5py.File(fringe.folder / name) as file:
                assert file["baselines"][()].tolist() == pairs


def test_other_web_pages_can_neither_change_nor_read_it(fringe):
    with monitored(fringe, LIVE) as monitor:
        assert monitor.ask("/set", CHANGE, AS_JSON | {"Origin": "http://example.org"})[0] == 403
        assert monitor.ask("/set", CHANGE, {"Content-Type": "text/plain"})[0] == 403
        assert monitor.ask("/status", headers={"Host": "127.0.0.1.example.org"})[0] == 403
        assert monitor.ask("/set", "[", AS_JSON)[0] == 400
        assert monitor.ask("/set", CHANGE, AS_JSON)[0] == 200
        second = fringe.run(LIVE, "--monitor", monitor.port, "--output-dir", "other", status=1)
    assert "cannot listen" in second.stderr
    assert not (fringe.folder / "other").exists()


def test_a_change_from_another_address_needs_the_token(fringe):
    unshare = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("ip") or subprocess.run([*unshare, "true"], check=False).returncode != 0:
        pytest.skip("no network namespaces")
    shutil.copy(fringe.configs / "demo-antennas.csv", fringe.folder / "antennas.csv")
    script = """ip link set lo up && ip address add 192.0.2.1/32 dev lo || exit
        FRINGE_TOKEN=right timeout 60 "$0" run "$1" --device cpu --monitor 192.0.2.1:8000 & run=$!
        change() { FRINGE_TOKEN=$1 "$0" set 192.0.2.1:8000 channelize.gain.gains=2; }
        until change right 2>/dev/null; do kill -0 $run || exit; sleep 0.1; done
        change wrong; echo $?; change ""; echo $?; kill $run; wait"""
    command = [*unshare, "bash", "-c", script, fringe.program, fringe.write(LIVE)]
    done = subprocess.run(command, cwd=fringe.folder, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["1", "1"]
    assert done.stderr.count("need the token") == 2
    assert done.stderr.count("192.0.2.1 set channelize.gain.gains") == 1


def test_a_stall_is_logged_and_fails_the_health_check(fringe):
    stuck = """blocks:
      - {block: simulate, gulp: 16}
      - {block: throttle, rate: 0.001 Hz, gulp: 16}
      - {block: discard}"""
    with monitored(fringe, stuck, "--stall-after", "0.2") as monitor:
        monitor.log_until("stalled: simulate waits for room in ring 'simulate'")
        status, text = monitor.ask("/health")
    assert status == 503
    assert "discard waits for data in ring 'throttle'" in text
