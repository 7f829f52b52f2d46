"""Stands between the C++ block and the user's: it declares, and makes each step's arrays."""

import copy
import inspect
import operator
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from . import _core
from ._block import DEVICES, REQUIRED, Block, Declaration, default_of
from ._gpu import GpuWindow, leave_stream, use_stream
from ._ports import Input, Output, Port, Records
from ._spec import NUMPY_TYPES, Spec
from ._values import Duration, OutputPath, reader_for

_FLOATS = ["f32", "f64", "cf32", "cf64"]


def explain(error: BaseException) -> tuple[str, bool]:
    """The message for an exception in a block, and whether the description is at fault."""
    if isinstance(error, _core.ConfigError):
        return str(error), True
    return traceback_text(error), False


def traceback_text(error: BaseException) -> str:
    found = traceback.TracebackException.from_exception(error)
    own = (str(Path(__file__).parent), "<frozen importlib")
    found.stack[:] = [frame for frame in found.stack if not frame.filename.startswith(own)]
    headline = "".join(found.format_exception_only()).strip()
    text = f"{headline}\n{''.join(found.format())}".rstrip() if found.stack else headline
    return text.encode(errors="backslashreplace").decode()


class Driver:
    def __init__(
        self,
        host: _core.Host,
        declaration: Declaration,
        adopt: Callable[[Block], object] | None = None,
    ) -> None:
        """`adopt` is shown the block before its first plan."""
        self._host, self._adopt = host, adopt
        self._block = block = declaration.cls.__new__(declaration.cls)
        block._host = host
        self._planned = False
        self._duration: str | None = None
        self._limit: int | None = None
        self._has_file = False
        self._readers: dict[str, Callable[[_core.Value], Any]] = {}
        if block.devices is not None:
            host.set_devices(DEVICES.index(block.devices))
        self._declare_ports(declaration)
        self._declare_params(declaration)
        for index, (name, declared) in enumerate(declaration.counters.items()):
            counter = vars(block)[name] = copy.copy(declared)
            counter._host, counter._index = host, index
            host.add_counter(name, counter.doc)

    def _declare_ports(self, declaration: Declaration) -> None:
        host = self._host
        self._inputs: list[Input] = []
        self._outputs: list[Output | Records] = []
        for name, declared in declaration.ports.items():
            port = vars(self._block)[name] = copy.copy(declared)
            port._host, port._name = host, name
            if isinstance(port, Input):
                port._index = len(self._inputs)
                self._inputs.append(port)
                host.add_input(name, port.doc, *port._accepts)
            elif isinstance(port, Output | Records):
                port._index = len(self._outputs)
                self._outputs.append(port)
                host.add_output(name, port.doc, isinstance(port, Records))
        self._written = [port for port in self._outputs if isinstance(port, Output)]
        for place, each in enumerate([*self._inputs, *self._outputs]):
            each._place = place
        ports = [vars(self._block)[name] for name in declaration.ports]
        self._arguments: list[Port] = [each for each in ports if not isinstance(each, Records)]

    def _declare_params(self, declaration: Declaration) -> None:
        for name, declared in declaration.params.items():
            if declared.hint == OutputPath:
                self._has_file = True
                self._host.add_output_file(declared.doc or "The file to write")
                continue
            kind, self._readers[name] = reader_for(declared.hint)
            required = declared.default is REQUIRED
            if not required:
                vars(self._block)[name] = default_of(declared)
            shown = "" if required or declared.default is None else str(declared.default)
            self._host.add_param(name, declared.doc or kind, kind, required, shown, declared.live)
        if not self._inputs:
            self._host.add_source_params()
            if "duration" not in declaration.params and self._written:
                self._host.add_param(
                    "duration", "Stop after this much", "duration", False, "", False
                )

    def assign(self, name: str, value: _core.Value) -> None:
        if name in self._readers:
            setattr(self._block, name, self._readers[name](value))
        else:
            self._duration = reader_for(Duration)[1](value)

    def plan(self) -> None:
        host, block = self._host, self._block
        if self._has_file:
            vars(block)["path"] = Path(host.output_file())
        if not self._planned:
            # One that takes parameters, as a dataclass's does, would put the defaults back.
            taken = inspect.signature(type(block).__init__).parameters.keys() & self._readers.keys()
            type(block).__init__(block, **{name: getattr(block, name) for name in taken})
            self._planned = True
            if self._adopt:
                self._adopt(block)
        for port in self._inputs:
            port._settle(host.input_spec(port._index), host.gpu() >= 0)
            if port.connected and (types := self._types_for(port)):
                host.require_types(port._index, types)
        first = next((port.spec for port in self._inputs if port.connected), Spec())
        if first.columns and self._written:
            raise _core.ConfigError(
                "records cannot set the pace of frames; make them a later, held input"
            )
        for out in self._written:
            out._spec, out._planning = first.replace(**out._changes), True
        if not self._inputs and not self._written:
            host.prefer_gulp(1)  # A source of records alone has no frames to count.
        try:
            block.plan()
        finally:
            for out in self._written:
                out._planning = False
        for output in self._outputs:
            self._describe(output, output.spec if isinstance(output, Output) else first)

    def _types_for(self, port: Input) -> list[str]:
        if port._types is not None:
            return port._types
        if port.spec.dtype in (("i64", "u64") if self._outputs else NUMPY_TYPES):
            return []
        return _FLOATS

    def _describe(self, output: Output | Records, spec: Spec) -> None:
        host = self._host
        if not self._inputs:
            spec = Spec._of(host.describe_source(spec._own))
            if self._duration is not None:
                frames = spec.frames_in(self._duration)
                spec = spec.replace(
                    frames=frames if spec.frames is None else min(frames, spec.frames)
                )
            if output is next(iter(self._written), None):
                self._limit = spec.frames
        host.set_output_spec(output._index, spec._own)
        if isinstance(output, Records):
            host.set_records(output._index, output._columns, output.lag, output.duration)
        elif not output._finite:
            host.may_be_non_finite(output._index)

    def _settle(self) -> None:
        """Takes the specs as the runtime has completed them."""
        on_gpu = self._host.gpu() >= 0
        for port in self._inputs:
            port._settle(self._host.input_spec(port._index), on_gpu)
        for output in self._outputs:
            output._settle(self._host.output_spec(output._index), on_gpu)

    def prepare(self) -> None:
        host, gpu = self._host, self._host.gpu()
        self._gpu_windows: list[GpuWindow] = []
        self._host_windows: list[_core.Window] = []
        for port in self._arguments:
            port._samples, port._weights = self._window(port), self._window(port)
        self._settle()
        if gpu >= 0:
            use_stream(gpu, host.stream())
        self._block.prepare()
        if gpu >= 0:
            use_stream(gpu, host.stream())  # It may have imported PyTorch.
        elif self._inputs and all(port.connected for port in self._inputs):
            ports = [(p._place, p._samples, p._dtype, p._shape) for p in self._arguments]
            host.call_directly(self._block.process, ports)

    def _window(self, port: Port) -> _core.Window | GpuWindow:
        host = self._host
        if host.gpu() < 0:
            host.close_after_steps(window := _core.Window(isinstance(port, Output)))
            self._host_windows.append(window)
            return window
        kept = f"it keeps '{port._name}' in the GPU's ring, which changes; keep a copy"
        self._gpu_windows.append(GpuWindow(host.gpu(), host.stream(), lambda: host.warn(kept)))
        return self._gpu_windows[-1]

    def start(self) -> None:
        self._block.start()

    def begin_sequence(self) -> None:
        self._settle()
        self._block._breaks = False
        self._block.begin_sequence()

    def update(self) -> None:
        self._settle()
        self._block.update()

    def close(self) -> None:
        self._block.close()
        if self._host.gpu() >= 0:
            leave_stream()

    def process(self) -> None:
        """For sources, GPUs and absent inputs. Other steps go from C++ straight to the block."""
        if self._limit is None:
            self._step(self._block.process, self._arguments)
            return
        # A source of known length gets no more room than it has frames.
        made = left = max(0, self._limit - self._written[0].first_frame)
        for port in self._written:
            port._room = made = min(left, port._frames)
            self._host.produced(port._index, made)
        if (
            made > 0
            and (found := self._step(self._block.process, self._arguments, made)) is not None
        ):
            made = found
        if made >= left and not self._block._breaks:
            self._host.finish()

    def end_sequence(self) -> None:
        if method := getattr(self._block, "end_sequence", None):
            self._step(method, self._written if inspect.signature(method).parameters else [])

    def _step(
        self, method: Callable[..., Any], ports: Sequence[Port], most: int = sys.maxsize
    ) -> int | None:
        arrays = []
        for port in ports:
            address, frames = self._host.span(port._place)
            arrays.append(
                port._spec
                and port._samples.open(address, (min(frames, most), *port._shape), port._dtype)
            )
        made: int | None = method(*arrays)
        made = None if made is None else self.produce(made, arrays)
        del arrays
        for window in self._gpu_windows:
            window.close()
        return made

    def produce(self, made: Any, arrays: list[Any]) -> int | None:
        """Takes what a step has returned."""
        ports = self._arguments if len(arrays) == len(self._arguments) else self._written
        if any(
            made is array and port in self._written
            for array, port in zip(arrays, ports, strict=False)
        ):
            return None
        if getattr(made, "ndim", 0) > 0 or not hasattr(made, "__index__") or isinstance(made, bool):
            raise _core.Error(
                f"a step returned a {type(made).__name__}; write results into out[...], and return "
                "nothing or the number of frames"
            )
        for port in self._written:
            if (
                self._inputs
                and made != port._frames
                and not (port._accumulates or self._block._keeps_tail)
            ):
                raise _core.Error(
                    f"a step returned {made} of its {port._frames} frames, which would shift all "
                    "later times; say set_ratio() or accumulates() in plan(), or flag some instead"
                )
            self._host.produced(port._index, operator.index(made))
        return operator.index(made)
