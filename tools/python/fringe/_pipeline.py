"""A pipeline that the program starts, feeds, reads and steers."""

import contextlib
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

from . import _core
from ._block import Block, Declaration, declared
from ._description import Description, describe
from ._driver import Driver
from ._ends import Feed, Inbox, Outbox, RawReader, Reader, with_weights
from ._report import Progress, Report
from ._span import Span
from ._spec import PAIRED, Spec
from ._values import to_value

_TICK_S = 0.05


def _maker(
    declaration: Declaration, adopt: Callable[[Block], object]
) -> Callable[[_core.Host], Driver]:
    return lambda host: Driver(host, declaration, adopt)


def _shut(running: list[_core.Pipeline]) -> None:
    """Drains a run that the program has forgotten, so that its files are whole."""
    if not running:
        return
    if isinstance(threading.current_thread(), threading._DummyThread):
        # The collector has run in a block, which cannot wait for itself.
        threading.Thread(target=_shut, args=(running,)).start()
        return
    pipeline = running.pop()
    pipeline.drain()
    while not pipeline.wait_for(_TICK_S):
        pass


class Pipeline:
    """Plans a description: a file, its text, a dict of the same keys, or a list of blocks.

    `set` changes variables and parameters, as `fringe run --set` does, and the other options are
    that command's too. Raises ConfigError for a bad description. Printing it shows the plan, and
    leaving its `with` drains it.
    """

    def __init__(
        self,
        description: Description,
        *,
        set: Mapping[str, Any] | None = None,
        device: str | None = None,
        output_dir: str | os.PathLike[str] = "",
        force: bool = False,
        monitor: str | int = "",
        stall_after: float = 10,
        join: bool = True,
        across_ranks: bool = False,
    ) -> None:
        token = os.environ.get("FRINGE_TOKEN", "")
        options = _core.Options(
            device or "",
            os.fspath(output_dir),
            force,
            str(monitor),
            token,
            stall_after,
            across_ranks,
            join,
        )
        self._set_up(describe(description, set), options, None)
        self._plan()

    def _set_up(
        self, description: _core.Description, options: _core.Options, inbox: Inbox | None
    ) -> None:
        self._description, self._options = description, options
        self._blocks: dict[str, Block] = {}
        self._inboxes: dict[str, Inbox] = {}
        self._waiting: set[int] = set()  # The threads that wait for the run, and so read no stream.
        self._running: list[_core.Pipeline] = []
        self._interrupts = 0
        self._changed = False
        self._starting = threading.Lock()
        self._own: _core.Pipeline | None = None
        for plugin in description.plugins:
            _core.load_plugin(plugin)
        for index, name in enumerate(description.names()):
            if description.kind(index) == "feed":
                box = self._inboxes[name] = inbox or Inbox()
                self._provide(description, index, Declaration(Feed), _inbox=box)
            elif declaration := declared.get(description.kind(index)):
                self._provide(description, index, declaration)

    def _provide(
        self, description: _core.Description, index: int, declaration: Declaration, **members: Any
    ) -> None:
        blocks, name = self._blocks, description.names()[index]

        def adopt(block: Block) -> None:
            vars(block).update(members)
            blocks.setdefault(name, block)  # Later ones only try out a live change.

        description.provide(index, _maker(declaration, adopt))

    def _add_sink(
        self, cls: type[Block], settings: Mapping[str, Any], origin: str, **members: Any
    ) -> Block:
        index = len(self._description.names())
        description = self._description.extended(
            "result" if origin == "apply" else "stream", to_value(settings, origin)
        )
        self._provide(description, index, Declaration(cls), **members)
        before, self._description = self._description, description
        try:
            self._plan()
        except BaseException:
            self._description = before
            raise
        return self._blocks[description.names()[index]]

    def _plan(self) -> _core.Pipeline:
        self._own = None  # The earlier plan holds the output files.
        self._blocks.clear()
        self._own = _core.Pipeline(self._description, self._options)
        return self._own

    @property
    def _native(self) -> _core.Pipeline:
        return self._own or self._plan()

    def __repr__(self) -> str:
        return self._native.plan_text().rstrip()

    def spec(self, output: str) -> Spec:
        """The first sequence of "BLOCK" or "BLOCK.PORT"."""
        return Spec._of(self._native.spec(output))

    def block(self, name: str) -> Any:
        """The object of a block that is written in Python, to read what it has found."""
        if name not in self._blocks:
            raise _core.ConfigError(
                f"no block in Python is named '{name}'; there are: {', '.join(self._blocks)}"
            )
        return self._blocks[name]

    @property
    def monitor_address(self) -> str:
        """ "HOST:PORT" once the monitor listens."""
        return self._native.monitor_address()

    def stream(self, output: str | None = None, *, raw: bool = False, **settings: Any) -> "Stream":
        """Before the start: iterates over the spans of "BLOCK" or "BLOCK.PORT", or the last.

        It holds the pipeline back, unless it is `lossy=True`. `gulp` sets the length of its spans.
        Complex integers and quantised ones come as floats, unless they are to stay `raw`.
        """
        if self._running or self._changed:
            raise _core.ConfigError("ask for the pipeline's streams before start() and set()")
        if output is None:
            kinds = [
                (self._description.kind(i), name)
                for i, name in enumerate(self._description.names())
            ]
            output = next(name for kind, name in reversed(kinds) if kind != "stream")
        box = Outbox(self._waiting)
        self._add_sink(
            RawReader if raw else Reader, {"input": output, **settings}, "stream()", _outbox=box
        )
        return Stream(self, box)

    def start(self) -> Self:
        """Allocates, and starts the threads. Feeding, reading and waiting do so too."""
        with self._starting:
            if self._running:
                return self
            native = self._native
            self._running.append(native)
            try:
                native.start()
            except _core.Error:
                self._running.clear()
                raise
            finally:
                if self._running:
                    weakref.finalize(self, _shut, self._running)
        if native.wait_for(0):
            native.wait()
        return self

    def feed(self, frames: Any, weights: Any = None, *, to: str | None = None) -> bool:
        """Copies an array [frames, ...] into the ring of a `feed` block, and waits for room there.

        Returns False if the run was stopped before it took them all.
        """
        box = self._inbox(to)
        self.start()
        if box.finished:
            raise _core.Error("the feed is finished, and takes no more frames")
        box.feeder = threading.get_ident()
        box.lend(*with_weights(frames, weights, box.spec is not None and box.spec.dtype in PAIRED))
        try:
            with self._as_waiting(), box.changed:
                while box.frames is not None and not box.closed and not self._native.wait_for(0):
                    box.changed.wait(_TICK_S)
        except KeyboardInterrupt:
            self._interrupt()
            raise
        finally:
            with box.changed:
                taken, box.frames = box.frames is None, None
        if not taken and self.report()["error"]:
            self.wait()
        return taken

    def finish(self, feed: str | None = None) -> None:
        """Ends the stream of one `feed` block, or of all. What they have is still processed."""
        for box in self._inboxes.values() if feed is None else [self._inbox(feed)]:
            box.finish()

    def _inbox(self, name: str | None) -> Inbox:
        if name is None and len(self._inboxes) == 1:
            return next(iter(self._inboxes.values()))
        if name is None or name not in self._inboxes:
            known = (
                f"name one of {', '.join(self._inboxes)}"
                if self._inboxes
                else "start it with {block: feed}"
            )
            raise _core.ConfigError(f"which of the pipeline's feeds is meant? {known}")
        return self._inboxes[name]

    def set(self, parameter: str, value: Any, *, at: Any = None) -> None:
        """Changes a live "BLOCK.PARAM": from the sample time `at`, or as soon as possible."""
        block, dot, name = parameter.partition(".")
        if not dot:
            raise _core.ConfigError(f"a parameter is named as BLOCK.PARAM, not '{parameter}'")
        self._native.set(block, name, to_value(value, "set()"), to_value(at, "set()"))
        self._changed = True

    def report(self) -> Report:
        """What the run has done so far."""
        return Report(self._native.report())

    def drain(self) -> None:
        """Stops the sources. Everything that they have given is still processed and written."""
        self._native.drain()

    def abort(self) -> None:
        """Stops every block at its next step, and closes the outputs."""
        self._native.abort()

    def wait(self, timeout: float | None = None, *, progress: bool = True) -> Report:
        """Waits for the end, and raises Error if the run failed, or TimeoutError.

        Ctrl-C drains the run, and a second one aborts it. A feed that this thread was the last to
        use is finished first, unless there is a timeout.
        """
        native = self.start()._native
        for box in self._inboxes.values():
            if timeout is None and box.feeder == threading.get_ident():
                box.finish()
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        bar = Progress(progress)

        def ended() -> bool:
            if native.wait_for(min(_TICK_S, max(0, deadline - time.monotonic()))):
                return True
            if time.monotonic() >= deadline:
                raise TimeoutError(f"the pipeline is still running after {timeout} s")
            bar.show(native)
            return False

        try:
            self._until(ended)
        finally:
            bar.clear()
        report = Report(native.wait())
        if self._interrupts > 1:
            raise KeyboardInterrupt
        return report

    def _until(self, done: Callable[[], bool]) -> None:
        with self._as_waiting():
            while True:
                try:
                    while not done():
                        pass
                    return
                except KeyboardInterrupt:
                    self._interrupt()

    def _interrupt(self) -> None:
        self._interrupts += 1
        if self._interrupts > 2:  # A block is stuck.
            raise KeyboardInterrupt
        _core.log(2, "draining; a second Ctrl-C aborts" if self._interrupts == 1 else "aborting")
        self.drain() if self._interrupts == 1 else self.abort()

    @contextlib.contextmanager
    def _as_waiting(self) -> Iterator[None]:
        self._waiting.add(threading.get_ident())
        try:
            yield
        finally:
            self._waiting.discard(threading.get_ident())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._running:
            self.drain()
            with contextlib.suppress(_core.Error) if kind else contextlib.nullcontext():
                self.wait()


class Stream:
    """Iterates over the spans of one output, and raises Error at its end if the run failed."""

    def __init__(self, pipeline: Pipeline, box: Outbox) -> None:
        self._pipeline, self._box = pipeline, box

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Span:
        box, pipeline = self._box, self._pipeline
        box.reader = threading.get_ident()
        if not pipeline._running:
            pipeline.start()

        def ready() -> bool:
            with box.changed:
                if box.changed.wait_for(lambda: box.spans or box.closed or box.abandoned, _TICK_S):
                    return True
            return pipeline._native.wait_for(0)

        if not box.spans:
            pipeline._until(ready)
        with box.changed:
            if box.spans:
                box.changed.notify_all()
                return box.spans.popleft()
        if pipeline._interrupts > 1 or pipeline.report()["error"]:
            pipeline.wait()
        raise StopIteration

    def close(self) -> None:
        """Stops holding the pipeline back. Dropping the stream does so too."""
        with self._box.changed:
            self._box.abandoned = True
            self._box.spans.clear()
            self._box.changed.notify_all()

    def __del__(self) -> None:
        self.close()
