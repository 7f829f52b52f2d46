"""Fixtures for the tests that drive the program and read its files with outside readers."""

import functools
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("FRINGE_PROGRAM", ROOT / "build/bin/fringe")).resolve()


@pytest.fixture
def single_blas(monkeypatch):
    """DP3 refuses to start without this."""
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")


@functools.cache
def has_gpu():
    version = subprocess.run([PROGRAM, "--version"], capture_output=True, text=True, check=True)
    return "gpu:0" in version.stdout


class Fringe:
    """Runs the program with a scratch folder as its working folder."""

    program = PROGRAM
    configs = ROOT / "configs"

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *args, status=0, **options):
        done = subprocess.run(
            [PROGRAM, *map(str, args)],
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
            **options,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def write(self, pipeline, name="pipeline.yaml"):
        path = self.folder / name
        path.write_text(pipeline, encoding="utf-8")
        return path

    def run(self, pipeline, *args, device="cpu", **options):
        """Runs a pipeline given as YAML text or as a path."""
        path = pipeline if isinstance(pipeline, Path) else self.write(pipeline)
        return self("run", path, "--device", device, *args, **options)


@pytest.fixture
def fringe(tmp_path):
    return Fringe(tmp_path)


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    if request.param == "gpu" and not has_gpu():
        (pytest.fail if os.environ.get("FRINGE_REQUIRE_GPU") == "1" else pytest.skip)("no GPU")
    return request.param


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings."""
    folder = os.environ.get("FRINGE_TEST_DATA", "")
    if not folder or not Path(folder).is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            "FRINGE_TEST_DATA names no folder"
        )
    return Path(folder).resolve()
