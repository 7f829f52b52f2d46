"""Streaming signal processing for radio telescopes.

`run`, `apply` and `Pipeline` run pipelines. `Block` is the base of your own blocks, and
`fringe.blocks` documents the built-in ones. `Correlator`, `FilterBank`, `NufftPlan` and
`PropagationPlan` compute on arrays, with no pipeline around them.
"""

import contextlib as _contextlib

# A conda Python has an OpenSSL of its own. Half of that and half of the system's would not load.
with _contextlib.suppress(ImportError):
    import ssl as _ssl  # noqa: F401

from . import _core, blocks, nufft, testing
from ._arrays import GpuArray
from ._block import Block, Counter, block, param
from ._core import ConfigError, Error, gpu_count
from ._pipeline import Pipeline, Stream
from ._plans import Correlator, FilterBank, PropagationPlan
from ._plugins import load_plugin
from ._ports import Input, Output, Records
from ._report import Report, set_log_level
from ._running import apply, run
from ._span import Span
from ._spec import Spec
from ._values import Angle, Duration, Frequency, Length, OutputPath, Seconds
from .nufft import NufftPlan

__version__: str = _core.version
__all__ = [
    "Angle", "Block", "ConfigError", "Correlator", "Counter", "Duration", "Error", "FilterBank",
    "Frequency", "GpuArray", "Input", "Length", "NufftPlan", "Output", "OutputPath", "Pipeline",
    "PropagationPlan", "Records", "Report", "Seconds", "Span", "Spec", "Stream", "apply", "block",
    "blocks", "gpu_count", "load_plugin", "nufft", "param", "run", "set_log_level", "testing",
]  # fmt: skip

set_log_level("warning")
