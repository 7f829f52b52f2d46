"""The base of blocks that are written in Python, and what their classes declare."""

import dataclasses
import dis
import inspect
import re
import sys
import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar

import numpy as np

from . import _core
from ._gpu import find_cupy
from ._ports import Input, Output, Port, Records
from ._values import OutputPath, reader_for, to_value

REQUIRED: Any = object()
DEVICES = ("cpu", "gpu", "both", "follow")
_COMMON_SETTINGS = (
    "block",
    "name",
    "input",
    "device",
    "gulp",
    "buffer",
    "lossy",
    "cores",
    "split",
    "per_rank",
)


@dataclasses.dataclass
class Param:
    default: Any = REQUIRED
    doc: str = ""
    live: bool = False
    hint: Any = Any


def param(default: Any = REQUIRED, doc: str = "", *, live: bool = False) -> Any:
    """Declares a parameter with its meaning. A `live` one may be changed during the run:

    factor: float = fringe.param(1.0, "What to multiply by", live=True)
    """
    return Param(default, doc, live)


class Counter:
    """A count that appears in the summary and the report."""

    _host: _core.Host
    _index: int

    def __init__(self, doc: str = "") -> None:
        self.doc = doc

    def add(self, amount: int = 1) -> None:
        self._host.count(self._index, int(amount))


class Block:
    """The base of a block in Python, which the decorator `fringe.block` gives its name.

    Annotated attributes are its parameters. The arguments of `process` are its ports: those named
    `out` or `out_*` are outputs, and the others inputs, unless the class declares them. Each port
    is also an attribute. The runtime calls the methods in this order, never two at once:

        __init__  plan  prepare  start  (begin_sequence  process...  end_sequence)...  close
    """

    devices: ClassVar[Literal["cpu", "gpu", "both", "follow"] | None] = None
    """Where it can run. By default that is the CPU, or a GPU if its own `device` says so."""

    _host: _core.Host
    _keeps_tail = _breaks = False

    if TYPE_CHECKING:

        def __getattr__(self, port: str) -> Any: ...

    process: Callable[..., int | None]
    """Gets an array [frame, ...] for each port, and writes into the outputs. A source, or a block
    that accumulates, may return how many frames it wrote."""
    end_sequence: Callable[..., int | None]
    """Optional. Gets the outputs, with room for a last frame on those that accumulate."""

    def plan(self) -> None:
        """Checks the parameters and describes the outputs. It runs several times, and also on spare
        copies of the block, so it should be cheap and open no file."""

    def prepare(self) -> None:
        """Allocates and warms up, on the block's own thread."""

    def start(self) -> None:
        """Opens outputs. Every block is prepared by now."""

    def begin_sequence(self) -> None:
        """Frames count from 0 again: forget the earlier ones."""

    def update(self) -> None:
        """A live parameter or an input's labels have changed, and plan() has run."""

    def close(self) -> None:
        """Closes outputs. It follows every start(), also when the run fails."""

    @property
    def name(self) -> str:
        return self._host.name()

    @property
    def device(self) -> str:
        """ "cpu", or such as "gpu:0"."""
        return "cpu" if self._host.gpu() < 0 else f"gpu:{self._host.gpu()}"

    @property
    def xp(self) -> Any:
        """NumPy on the CPU, and CuPy on a GPU."""
        if self._host.gpu() >= 0 and find_cupy() is None:
            raise _core.ConfigError(
                "on a GPU this block needs CuPy; install it, or give it 'device: cpu'"
            )
        return np if self._host.gpu() < 0 else find_cupy()

    @property
    def stream(self) -> int:
        """From prepare() on: the block's CUDA stream, which is current in CuPy and PyTorch."""
        return self._host.stream()

    @property
    def gulp(self) -> int:
        """From prepare() on: the most frames that a step moves on by."""
        return self._host.gulp()

    @property
    def completed(self) -> bool:
        """For close(): whether the block saw its input to the end, or to the end of a drain."""
        return self._host.completed()

    def set_overlap(self, frames: int) -> None:
        """For plan(): each input has this many more frames, which the next step sees again."""
        self._host.set_overlap(frames)

    def set_gulp_multiple(self, frames: int) -> None:
        """For plan(): steps move on by multiples of this, but for a sequence's last."""
        self._host.set_gulp_multiple(frames)

    def prefer_gulp(self, frames: int) -> None:
        """For plan(): the gulp to take unless the description gives one."""
        self._host.prefer_gulp(frames)

    def keep_tail(self) -> None:
        """For plan(): a last step gets the frames that are too few for another whole output."""
        self._host.keep_tail()
        self._keeps_tail = True

    def warn(self, message: str) -> None:
        """Logs a warning once, and keeps it for the report."""
        self._host.warn(message)

    def finish(self) -> None:
        """For a source: the data ends with this step."""
        self._host.finish()

    def break_sequence(self) -> None:
        """For a source: the sequence ends with this step, and plan() describes the next."""
        self._host.end_sequence()
        self._breaks = True

    def sleep(self, seconds: float) -> bool:
        """In a step: waits, but returns False early once the run drains or aborts."""
        return self._host.sleep(seconds)

    def then(self, action: Callable[[], object]) -> None:
        """In a step: calls `action` once the step's work is done, also that on a GPU."""
        self._host.then(action)


class Declaration:
    """What a class says of its parameters, ports and counters."""

    def __init__(self, cls: type[Block]) -> None:
        if not (isinstance(cls, type) and issubclass(cls, Block) and hasattr(cls, "process")):
            raise _core.ConfigError(
                f"{cls.__name__} must derive from fringe.Block, and have process()"
            )
        if cls.devices not in (None, *DEVICES):
            self._refuse(cls, f"'devices' must be one of {', '.join(DEVICES)}")
        self.cls = cls
        members = {
            name: value for each in reversed(cls.__mro__) for name, value in vars(each).items()
        }
        self.counters = {name: each for name, each in members.items() if isinstance(each, Counter)}
        self.ports = self._ports(
            {name: each for name, each in members.items() if isinstance(each, Port)}
        )
        self.params = self._params(members)
        for name in [*self.params, *self.ports, *self.counters]:
            if hasattr(Block, name) or (
                name in self.params and name in (*_COMMON_SETTINGS, *self.ports)
            ):
                self._refuse(cls, f"the name '{name}' is taken; choose another")

    @staticmethod
    def _refuse(cls: type, cause: str) -> typing.NoReturn:
        raise _core.ConfigError(f"{cls.__name__}: {cause}")

    def _ports(self, declared: dict[str, Port]) -> dict[str, Port]:
        ports: dict[str, Port] = {}
        for each in list(inspect.signature(self.cls.process).parameters.values())[1:]:
            if each.kind not in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
                self._refuse(self.cls, "process() takes a plain argument for each port")
            is_output = each.name == "out" or each.name.startswith("out_")
            usual = Output() if is_output else Input(optional=each.default is None)
            ports[each.name] = port = declared.get(each.name, usual)
            if isinstance(port, Records):
                self._refuse(self.cls, f"records are no argument; call self.{each.name}.add()")
            if isinstance(port, Output) and _is_rebound(self.cls.process, each.name):
                self._refuse(
                    self.cls, f"'{each.name} = ...' writes nothing; use '{each.name}[...] = ...'"
                )
        for name, port in declared.items():
            if name not in ports and not isinstance(port, Records):
                self._refuse(self.cls, f"process() needs an argument for the port '{name}'")
        return ports | declared

    def _params(self, members: dict[str, Any]) -> dict[str, Param]:
        hints: dict[str, Any] = {
            name: Any for name, each in members.items() if isinstance(each, Param)
        }
        for each in reversed(self.cls.__mro__):
            for name, hint in inspect.get_annotations(each).items() if each is not Block else ():
                hints[name] = _evaluated(hint, each)
        params = {}
        for name, hint in hints.items():
            given = members.get(name, REQUIRED)
            shared = ClassVar in (hint, typing.get_origin(hint))
            if (
                name.startswith("_")
                or shared
                or name == "devices"
                or isinstance(given, Port | Counter)
            ):
                continue
            params[name] = found = dataclasses.replace(
                given if isinstance(given, Param) else Param(given), hint=hint
            )
            if hint == OutputPath and (name != "path" or found.default is not REQUIRED):
                self._refuse(self.cls, "an OutputPath is named 'path', and has no default")
        return params


def default_of(declared: Param) -> Any:
    """A default such as "1 MHz" is read as the description's text would be."""
    kind, read = reader_for(declared.hint)
    is_text = isinstance(declared.default, str) and kind != "any"
    return read(to_value(declared.default)) if is_text else declared.default


def _evaluated(hint: Any, owner: type) -> Any:
    if not isinstance(hint, str):
        return hint
    try:
        return eval(hint, vars(sys.modules[owner.__module__]), dict(vars(owner)))
    except (NameError, KeyError):
        return ClassVar if "ClassVar" in hint else Any


def _is_rebound(method: Callable[..., Any], name: str) -> bool:
    """Whether the method assigns to this argument, and never uses what it was given."""
    for step in dis.get_instructions(method) if inspect.isfunction(method) else ():
        names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        if "FAST" in step.opname and name in names:
            return step.opname == "STORE_FAST"
    return False


Kind = TypeVar("Kind", bound=type[Block])
declared: dict[str, Declaration] = {}


def block(name: str) -> Callable[[Kind], Kind]:
    """Lets descriptions name the class that it decorates. The docstring goes into the reference."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][\w-]*", name) or name == "feed":
        raise _core.ConfigError(
            f'{name!r} cannot name a block; write such as @fringe.block("scale")'
        )

    def register(cls: Kind) -> Kind:
        from ._driver import Driver

        declaration = Declaration(cls)
        doc = " ".join(
            inspect.cleandoc(cls.__doc__ or "A block in Python").split("\n\n")[0].split()
        )
        _core.register_block(name, doc.rstrip("."), lambda host: Driver(host, declaration))
        declared[name] = declaration
        cls._kind = name  # type: ignore[attr-defined]
        return cls

    return register
