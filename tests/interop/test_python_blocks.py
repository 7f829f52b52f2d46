"""Blocks that are written in Python."""

import dataclasses
import gc
import subprocess
import sys
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
from conftest import PROGRAM
from package import ENVIRONMENT, SPIN, error, fringe, library, noise

AXES = ["time", "antenna"]


@fringe.block("scale")
class Scale(fringe.Block):
    """Multiplies every sample by a constant."""

    factor: float = 1.0

    def process(self, x, out):
        out[...] = x * self.factor


@fringe.block("ramp")
class Ramp(fringe.Block):
    out = fringe.Output(dtype="f64", axes={"antenna": 2})

    def process(self, out):
        out[...] = self.out.first_frame + self.xp.arange(len(out))[:, None]


@fringe.block("difference")
class Difference(fringe.Block):
    def plan(self):
        self.set_overlap(1)

    def process(self, x, out):
        out[...] = x[1:] - x[:-1]


@fringe.block("running_sum")
class RunningSum(fringe.Block):
    def plan(self):
        self.out.mixes("time")

    def begin_sequence(self):
        self.total = 0

    def process(self, x, out):
        if self.x.weights is not None:
            x = self.xp.where(self.x.weights > 0, x, 0)
        out[...] = self.total + x.cumsum(0)
        self.total = out[-1].copy()


@fringe.block("total")
class Total(fringe.Block):
    def plan(self):
        self.x.require_order("antenna")
        self.out.spec = self.x.spec.without("antenna")

    def process(self, x, out):
        out[...] = x.sum(-1)


@fringe.block("keep")
class Keep(fringe.Block):
    def __init__(self):
        self.kept = []

    def process(self, x, out):
        out[...] = x
        for _, earlier in self.kept:
            earlier[...] = -1
        self.kept.append((x[::2], out))


def test_the_designs_block_scales_any_stream(device):
    library(device)
    block = {"block": "scale", "factor": 2.5, "device": device}
    for x in (noise(100, 3), np.arange(-100, 100, dtype=np.int8).reshape(100, 2)):
        assert error(fringe.apply(block, x, device=device), 2.5 * x) < 1e-7
    report = fringe.run(
        [{"block": "ramp", "duration": "9 samples"}, {"block": Scale}], device=device
    )
    assert report.block("scale").device == "cpu"
    assert "Multiplies every sample" in fringe.blocks.scale.__doc__


@pytest.mark.parametrize("gulp", [1, 7, 1000])
def test_sources_overlaps_and_state_do_not_depend_on_the_gulp(device, gulp):
    library(device)
    kinds = [
        {"block": "ramp", "duration": "1 s", "sample_rate": 50},
        {"block": "running_sum"},
        {"block": "difference"},
        {"block": "total"},
    ]
    result = fringe.apply([kind | {"gulp": gulp, "device": device} for kind in kinds])
    assert result.data.tolist() == list(range(2, 100, 2))
    assert (result.axes, result.sample_rate) == (("time",), 50)


@pytest.mark.filterwarnings("ignore:overflow")  # Flagged samples are made huge.
@pytest.mark.parametrize("kind", ["scale", "difference", "total"])
def test_blocks_keep_the_stream_contract(device, kind):
    library(device)
    fringe.testing.check_contract({"block": kind, "device": device}, device=device)


def test_the_contract_check_catches_a_block_that_hides_its_mixing():
    @fringe.block("mirror")
    class Mirror(fringe.Block):
        def process(self, x, out):
            out[...] = x[:, :, ::-1]

    with pytest.raises(fringe.Error, match="flag|weight"):
        fringe.testing.check_contract({"block": "mirror"})


def test_several_inputs_and_outputs():
    @fringe.block("hybrid")
    class Hybrid(fringe.Block):
        def process(self, a, b, out_sum, out_difference, c=None):
            out_sum[...] = a + b + (0 if c is None else c)
            out_difference[...] = a - b

    blocks = [
        {"block": "ramp", "duration": "10 samples"},
        {"block": "scale", "factor": 3},
        {"block": "hybrid", "input": {"a": "scale", "b": "ramp"}},
    ]
    pipeline = fringe.Pipeline(blocks)
    streams = pipeline.stream("hybrid.out_sum"), pipeline.stream("hybrid.out_difference")
    assert [np.concatenate(list(each))[9, 0] for each in streams] == [36, 18]


def test_a_live_parameter_changes_at_its_frame():
    @fringe.block("level")
    class Level(fringe.Block):
        level: float = fringe.param(1, "The value", live=True)
        updates = fringe.Counter()

        def plan(self):
            if self.level < 0:
                raise fringe.ConfigError("'level' must not be negative")

        def update(self):
            self.updates.add()

        def process(self, x, out):
            out[...] = self.level

    pipeline = fringe.Pipeline([{"block": "feed", "sample_rate": 10}, {"block": "level"}])
    spans, block = pipeline.stream(), pipeline.block("level")
    pipeline.start().set("level.level", 5, at="1970-01-01T00:00:00.3Z")
    with pytest.raises(fringe.ConfigError, match="level: 'level' must not be negative"):
        pipeline.set("level.level", -1)
    pipeline.feed(np.zeros(5))
    assert pipeline.wait().block("level").counters == {"updates": 1}
    assert np.concatenate(list(spans)).tolist() == [1, 1, 1, 5, 5]
    assert pipeline.block("level") is block


def test_parameters_are_read_by_their_annotations(tmp_path):
    @fringe.block("typed")
    class Typed(fringe.Block):
        path: fringe.OutputPath
        count: int
        tone: fringe.Frequency = "1 kHz"
        span: fringe.Duration = "1 s"
        mode: Literal["fast", "slow"] = "fast"
        places: list[int] | None = None
        table: np.ndarray | None = None
        extra: dict | None = None

        def __init__(self):
            self.twice = 2 * self.count

        def start(self):
            self.path.write_text(str(self.x.spec.frames_in(self.span)))

        def process(self, x):
            pass

    source = {"block": "ramp", "duration": "1 s", "sample_rate": 10}
    block = {
        "block": "typed",
        "path": "a.txt",
        "count": "3",
        "mode": "SLOW",
        "places": 4,
        "table": [[1, 2j]],
        "extra": {"a": [1, "b"]},
    }
    pipeline = fringe.Pipeline([source, block], output_dir=tmp_path / "new")
    pipeline.wait()
    typed = pipeline.block("typed")
    assert (typed.twice, typed.tone, typed.mode, typed.places) == (6, 1000, "slow", [4])
    assert (typed.table.tolist(), typed.extra) == ([[1, 2j]], {"a": [1, "b"]})
    assert (tmp_path / "new/a.txt").read_text() == "10"
    for change, message in [
        ({"count": 1.5}, "^blocks:2: typed: in 'count': [^:]*$"),
        ({"cuont": 1}, "count"),
        ({"mode": "x"}, "fast, slow"),
        ({}, "exists"),
    ]:
        with pytest.raises(fringe.ConfigError, match=message):
            fringe.Pipeline([source, block | change], output_dir=tmp_path / "new")


def test_a_dataclass_keeps_its_parameters():
    @fringe.block("classy")
    @dataclasses.dataclass
    class Classy(Scale):
        factor: float = 1.0

    assert fringe.apply({"block": "classy", "factor": 3}, [1.0]).sum() == 3


def test_a_block_accumulates_and_writes_weights(device):
    library(device)

    @fringe.block("peak")
    class Peak(fringe.Block):
        def plan(self):
            self.out.accumulates(4)
            self.out.has_weights(inherits=False)

        def begin_sequence(self):
            self.frames = []

        def process(self, x, out):
            self.frames += list(x.copy())
            done = len(self.frames) // 4
            for i in range(done):
                out[i], self.frames = self.xp.stack(self.frames[:4]).max(0), self.frames[4:]
            return done

        def end_sequence(self, out):
            out[0] = self.xp.stack(self.frames).max(0)
            self.out.weights[0] = len(self.frames) / 4
            return 1

    peaks = fringe.apply(
        [
            {"block": "ramp", "duration": "10 samples"},
            {"block": "peak", "gulp": 3, "device": device},
        ]
    )
    assert (peaks[:, 0].tolist(), peaks.weights[:, 0].tolist()) == ([3, 7, 9], [1, 1, 0.5])


def test_a_block_flags_samples_for_those_behind_it(device):
    library(device)

    @fringe.block("clip")
    class Clip(fringe.Block):
        def plan(self):
            self.out.has_weights("antenna")

        def process(self, x, out):
            out[...] = x
            self.out.flag(x > 5)

    blocks = [{"block": "clip", "device": device}, {"block": "reduce", "axes": ["time"]}]
    means = fringe.apply(blocks, [[1.0, 9], [3, 2], [5, 4]], AXES, weights=[1, 1, 0], device="cpu")
    assert means.data.tolist() == [[2, 2]]
    np.testing.assert_allclose(means.weights, [[2 / 3, 1 / 3]])


@fringe.block("spikes")
class Spikes(fringe.Block):
    found = fringe.Records({"height": "V", "antenna": int, "sign": ["up", "down"]})

    def process(self, x):
        first, x = self.x.first_frame, x.copy()

        def note():
            values = x if self.device == "cpu" else x.get()
            for frame, antenna in np.argwhere(abs(values) > 5):
                height = values[frame, antenna]
                self.found.add(
                    first + frame,
                    height=height,
                    antenna=antenna,
                    sign="up" if height > 0 else "down",
                )

        self.then(note)


def test_records_are_written_and_read(device):
    library(device)

    @fringe.block("rising")
    class Rising(fringe.Block):
        x = fringe.Input(records=True)
        out = fringe.Records({"height": "V"})

        def process(self, x):
            for record in x[x["height"] > 0]:
                self.out.add(record["offset_s"], height=record["height"])

    x = np.zeros((100, 2))
    x[3, 1], x[70, 0] = -8, 9
    spikes = {"block": "spikes", "gulp": 16, "device": device}
    records = fringe.apply(spikes, x, AXES, sample_rate=10, start_time="2025-01-01T00:00:00Z")
    assert records.data.tolist() == [(0.3, -8, 1, "down"), (7, 9, 0, "up")]
    assert records.times[1] == np.datetime64("2025-01-01T00:00:07")
    assert records.to_xarray().height.units == "V"
    assert fringe.apply([spikes, {"block": "rising"}], x, AXES, sample_rate=10).data.tolist() == [
        (7, 9)
    ]
    assert len(fringe.apply(spikes, 0 * x, AXES, sample_rate=10)) == 0


def test_a_source_of_records_and_a_steer_set_a_block_in_python():
    @fringe.block("orders")
    class Orders(fringe.Block):
        out = fringe.Records({"factor": ""})

        def process(self):
            self.out.add(2, factor=10)
            self.out.reach(100)
            self.finish()

    @fringe.block("steered")
    class Steered(Scale):
        factor: float = fringe.param(1.0, live=True)

    blocks = [
        {"block": "orders", "sample_rate": 1},
        {"block": "steer", "set": "steered.factor", "column": "factor", "latency": "1 s"},
        {"block": "ramp", "duration": "5 s", "sample_rate": 1},
        {"block": "steered"},
    ]
    assert fringe.apply(blocks)[:, 0].tolist() == [0, 1, 2, 30, 40]


def test_a_source_can_begin_new_sequences():
    @fringe.block("scans")
    class Scans(fringe.Block):
        def __init__(self):
            self.scan = 0

        def plan(self):
            self.out.spec = fringe.Spec("f32", frames=3)

        def process(self, out):
            out[...] = self.scan
            self.scan += 1
            self.break_sequence() if self.scan < 2 else self.finish()

    spans = fringe.Pipeline([{"block": "scans"}]).stream()
    assert [(span.first_frame, *span) for span in spans] == [(0, 0, 0, 0), (0, 1, 1, 1)]


def test_a_held_input_gives_its_latest_frame(device):
    library(device)

    @fringe.block("less")
    class Less(fringe.Block):
        mean = fringe.Input(held=True)

        def process(self, x, mean, out):
            out[...] = x - mean

    blocks = [
        {"block": "ramp", "duration": "8 s", "sample_rate": 1},
        {"block": "reduce", "integration": "4 s"},
        {"block": "less", "input": {"x": "ramp", "mean": "reduce"}, "device": device},
    ]
    assert fringe.apply(blocks, device=device)[:, 0].tolist() == [-1.5, -0.5, 0.5, 1.5] * 2


def test_a_span_that_is_kept_holds_its_values_and_cannot_harm_the_ring():
    x = noise(6000, 100, dtype="float32")
    pipeline = fringe.Pipeline(
        [{"block": "feed", "axes": {"a": 100}, "gulp": 50}, {"block": "keep", "gulp": 50}]
    )
    spans = pipeline.stream(gulp=200)
    pipeline.feed(x)
    pipeline.wait()
    assert np.array_equal(np.concatenate(list(spans)), x)
    block = pipeline.block("keep")
    del pipeline, spans
    gc.collect()
    assert np.array_equal(np.concatenate([kept for kept, _ in block.kept]), x[::2])
    assert not block.kept[0][0].flags.writeable
    with pytest.raises(fringe.Error, match="pipeline is gone"):
        block.warn("too late")


@pytest.mark.parametrize(
    "method", ["__init__", "plan", "prepare", "start", "process", "end_sequence", "close"]
)
def test_an_exception_fails_the_run_with_the_name_and_the_traceback(method):
    def fail(self):
        raise (SystemExit if method == "start" else ZeroDivisionError)("no luck")

    members = {"process": lambda self, x: fail(self) if method == "process" else None}
    fringe.block("fails")(type("Fails", (fringe.Block,), {method: fail} | members))
    source = {"block": "ramp"} | (
        {"duration": "5 samples"} if method in ("end_sequence", "close") else {}
    )
    blocks = [source, {"block": "fails", "name": "mine"}]
    message = r"(?s)fails 'mine': \w+: no luck\nTraceback.*line \d+, in fail"
    with pytest.raises(fringe.Error, match=message):
        fringe.run(blocks)
    if method in ("prepare", "process"):
        with pytest.raises(fringe.Error, match=message):
            list(fringe.Pipeline(blocks).stream("ramp"))


def test_a_failure_reaches_a_feed_that_waits():
    @fringe.block("returns")
    class Returns(fringe.Block):
        def process(self, x, out):
            return 2 * x

    pipeline = fringe.Pipeline([{"block": "feed", "gulp": 4}, {"block": "returns", "gulp": 4}])
    with pytest.raises(fringe.Error, match=r"write results into out\[...\]"):
        pipeline.feed(np.ones(100_000))


def test_a_transform_cannot_drop_frames_unannounced():
    fringe.block("drops")(type("Drops", (fringe.Block,), {"process": lambda self, x, out: 1}))
    with pytest.raises(fringe.Error, match="would shift all later times"):
        fringe.apply({"block": "drops"}, np.ones(4))


def test_common_slips_are_refused_at_once():
    def rebinds(self, x, out):
        out = 2 * x  # noqa: F841

    for name, members, message in [
        ("mine", {"process": rebinds}, "writes nothing"),
        ("mine", {}, "have process"),
        ("mine", {"process": Scale.process, "gulp": fringe.param(1)}, "'gulp' is taken"),
        ("correlate", {"process": Scale.process}, "already"),
    ]:
        with pytest.raises(fringe.ConfigError, match=message):
            fringe.block(name)(type("Mine", (fringe.Block,), members))


def call(*command, folder, status=0, **settings):
    done = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, timeout=120, **settings
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_a_new_block_passes_its_test_and_runs_under_both_commands(tmp_path):
    assert "pytest" in call(PROGRAM, "new-block", "boost", "--python", folder=tmp_path)
    assert "2 passed" in call(
        sys.executable, "-m", "pytest", folder=tmp_path / "boost", env=ENVIRONMENT
    )
    run = ["run", "boost/pipeline.yaml", "--device", "cpu"]
    printed = [
        sorted(
            line
            for line in text.splitlines()
            if line.startswith(("before", "after")) and "%" not in line
        )
        for text in (
            call(PROGRAM, *run, folder=tmp_path),
            call(sys.executable, "-m", "fringe", *run, folder=tmp_path, env=ENVIRONMENT),
        )
    ]
    assert printed[0] == printed[1] != []
    assert "What to multiply by" in call(
        PROGRAM, "blocks", "boost", "--plugin", "boost/boost.py", folder=tmp_path
    )
    without = ENVIRONMENT | {"FRINGE_PYTHON": "/bin/false"}
    assert "needs a Python" in call(PROGRAM, *run, folder=tmp_path, status=2, env=without)
    plugin = tmp_path / "boost/boost.py"
    plugin.write_text(plugin.read_text().replace("x * self.factor", "x * self.facter"))
    failure = call(PROGRAM, *run, folder=tmp_path, status=1)
    assert "boost 'mine': AttributeError" in failure
    assert "out[...] = x * self.facter" in failure


def test_a_plugin_is_run_again_when_it_changes_and_its_faults_are_named(tmp_path):
    path = tmp_path / "mine.py"
    text = "\ufefffrom __future__ import annotations\r\nimport fringe\r\n"
    text += "@fringe.block('add')\r\n"
    text += "class Add(fringe.Block):\r\n"
    text += "    by: fringe.Length = '{}'\r\n"
    text += "    def process(self, x, out):\r\n        out[...] = x + self.by\r\n"
    for length, metres in (("1 km", 1000), ("2 km", 2000)):
        path.write_text(text.format(length), encoding="utf-8")
        assert fringe.apply({"block": "add"}, [0.0], plugins=[path])[0] == metres
    for source, message in (
        ("def broken(:", r"(?s)line 1.*SyntaxError"),
        ("import missing", "No module named"),
        ("", "holds no block"),
    ):
        path.write_text(source)
        with pytest.raises(fringe.ConfigError, match=message):
            fringe.load_plugin(path)
    with pytest.raises(fringe.ConfigError, match="no such file"):
        fringe.load_plugin(Path("absent.py"))


@pytest.mark.parametrize("device", ["gpu"], indirect=True)
def test_a_cupy_block_works_in_the_ring_on_its_stream_and_never_waits(device):
    cupy = library(device)
    spin = cupy.RawKernel(SPIN, "spin")

    @fringe.block("probe")
    class Probe(fringe.Block):
        devices = "gpu"

        def prepare(self):
            self.steps = []
            spin.compile()
            cupy.add(cupy.ones((8, 2)), 1, out=cupy.ones((8, 2)))

        def process(self, x, out):
            spin((1,), (1,), ())
            cupy.add(cupy.from_dlpack(x), 1, out=out)
            stream = cupy.cuda.get_current_stream()
            self.steps.append((x.data.ptr, out.data.ptr, stream.ptr == self.stream, stream.done))

    blocks = [
        {"block": "ramp", "duration": "32 samples", "gulp": 32},
        {"block": "probe", "name": "a", "gulp": 8, "buffer": "64 samples"},
        {"block": "probe", "name": "b", "gulp": 8, "buffer": "64 samples"},
    ]
    pipeline = fringe.Pipeline(blocks, device="gpu")
    assert np.concatenate(list(pipeline.stream()))[:, 0].tolist() == list(range(2, 34))
    first, second = (pipeline.block(name).steps for name in "ab")
    assert [step[1] for step in first] == [step[0] for step in second]
    assert all(step[2:4] == (True, False) for step in first + second)
    assert not pipeline.wait().block("a").warnings


@pytest.mark.parametrize("device", ["gpu"], indirect=True)
def test_a_span_that_is_kept_on_a_gpu_stays_mapped_and_is_warned_of(device):
    library(device)
    pipeline = fringe.Pipeline(
        [{"block": "ramp", "duration": "4 samples"}, {"block": "keep", "device": "gpu"}]
    )
    assert "keep a copy" in pipeline.wait().block("keep").warnings[-1]
    kept = pipeline.block("keep").kept[0][0]
    del pipeline
    gc.collect()
    assert kept.get()[:, 0].tolist() == [0, 2]
