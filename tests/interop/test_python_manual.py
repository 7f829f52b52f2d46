"""The Python listings of the manual, and the package as pip installs it."""

import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from conftest import PROGRAM, ROOT
from manual import call, listings
from package import ENVIRONMENT, fringe


def follow(page, folder):
    script = "".join(listings(page, "python"))
    return call(sys.executable, "-W", "error", "-c", script, cwd=folder, env=ENVIRONMENT)


def test_the_tutorial_removes_its_burst_and_retrieves_its_phase(tmp_path):
    printed = follow("tutorial-python.md", tmp_path)
    assert "all is flagged from" in printed
    assert float(re.search(r"right to (\S+) rad", printed)[1]) < 0.02
    for picture in ("python-spectra.png", "python-phase.png"):
        assert (tmp_path / picture).read_bytes()[:24] == (ROOT / "docs" / picture).read_bytes()[:24]


@pytest.mark.parametrize("page", ["python.md", "python-blocks.md", "../README.md"])
def test_the_references_listings_hold(page, tmp_path):
    assert listings(page, "python")
    follow(page, tmp_path)


def test_the_page_for_bifrosts_users_runs_and_names_real_blocks(tmp_path, data):
    (tmp_path / "night.raw").symlink_to(data / "baseband/sample_puppi.raw")
    assert "completed" in follow("bifrost.md", tmp_path)
    spectra = fringe.apply({"block": "read_sigproc", "path": tmp_path / "night.fil"})
    assert spectra.spec.axes["channel"] == 64
    assert np.asarray(spectra).max() > 0
    table = (ROOT / "docs/bifrost.md").read_text().split("## Blocks")[1].split("## Idioms")[0]
    ours = "".join(row.split("|")[2] for row in table.splitlines() if row.startswith("|"))
    assert set(re.findall(r"`(\w+)`", ours)) <= set(dir(fringe.blocks))


def test_the_stubs_declare_what_the_module_has():
    stubs = Path(fringe.__path__[0], "_core.pyi").read_text()
    public = [name for name in vars(fringe._core) if not name.startswith("_")]
    assert {*public} == {*re.findall(r"^(?:class |def )?(\w+)[(:]", stubs, re.M)}
    for name, body in re.findall(r"^class (\w+):\n((?:    .*\n)+)", stubs, re.M):
        members = {each for each in vars(getattr(fringe._core, name)) if not each.startswith("_")}
        assert members == {*re.findall(r"^    (?:def )?([a-z]\w*)[(:]", body, re.M)}


def test_a_wheel_works_in_a_fresh_environment(tmp_path):
    project = PROGRAM.parents[1] / "wheel"
    if not project.is_dir():
        pytest.skip("the program is not in a build folder")
    pip = [sys.executable, "-m", "pip", "-q", "--disable-pip-version-check"]
    options = [
        "--no-deps",
        "--no-build-isolation",
        "--config-settings",
        f"cmake.source-dir={project}",
    ]
    call(*pip, "wheel", ROOT, "--wheel-dir", tmp_path, *options)
    (wheel,) = tmp_path.glob(f"fringe-{fringe.__version__}-*.whl")
    home = tmp_path / "fresh"
    call(sys.executable, "-m", "venv", "--without-pip", home)
    call(*pip, "--python", home / "bin/python", "install", "--no-deps", "--no-compile", wheel)
    (site,) = home.glob("lib/*/site-packages")
    for folder in Path(sysconfig.get_path("platlib")).glob("numpy*"):  # In place of a download.
        (site / folder.name).symlink_to(folder)

    settings = {"cwd": tmp_path, "env": {"PATH": f"{home}/bin:/usr/bin:/bin"}}
    maps = call("python", "-c", "import fringe; print(open('/proc/self/maps').read())", **settings)
    assert {Path(each).parent for each in re.findall(r"\S+/libfringe\S+", maps)} == {
        site / "fringe/lib"
    }
    assert {"py.typed", "_core.pyi"} <= {path.name for path in (site / "fringe").iterdir()}
    assert call("fringe", "--version", **settings).startswith(f"fringe {fringe.__version__}")
    call("fringe", "new-block", "mine", "--python", **settings)
    assert "after" in call("fringe", "run", "mine/pipeline.yaml", **settings)
    assert subprocess.run(["fringe", "run", "absent.yaml"], **settings, check=False).returncode == 2
