"""Logs the code that a process runs, on every thread and in its forks.

hooks.py has a copy do the same in spawned workers and subprocesses,
so this file imports nothing of the tool. The log is a file, since workers may be killed.
"""

import builtins
import itertools
import json
import os
import subprocess
import sys
import threading
import time
from types import CodeType, FrameType, ModuleType
from typing import Any

_RECEIVERS = ("self", "cls")
_READING_ANY_GLOBAL = {"globals", "eval", "exec", "__globals__"}
_MOST_COSTS = 20_000
_CALLS_WITH_LINES = 300


class Hook:
    def __init__(self, log: str, package: str, suite: str, changed: dict[str, list[int]]) -> None:
        """`package` and `suite` are folders. The `changed` lines, by file, are timed."""
        self._descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self._package, self._suite = package, suite
        self._changed = {file: set(lines) for file, lines in changed.items()}
        # By id, since code objects compare by content. Holding them keeps ids from being reused.
        self._seen: dict[int, tuple[CodeType, Any, bool] | None] = {}
        self._codes: list[CodeType] = []
        self._lines, self._reads = set[tuple[str, int]](), set[tuple[str, str]]()
        self._receivers: dict[int, type] = {}
        self._costs = 0
        self.unobtrusive = False
        """While counting: reading a frame's locals would keep its tensors alive."""

    def start(self) -> None:
        self._watch_subprocesses()
        self.watch_modules(True)
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def write(self, *row: object) -> None:
        os.write(self._descriptor, json.dumps(row).encode() + b"\n")

    def begin_calls(self) -> None:
        """Logs each line of this process once more from here on."""
        self.write("calls")
        self._lines.clear()

    def watch_modules(self, watching: bool) -> None:
        """Logs what is read from TorchRL's modules, also by a name that is computed."""

        def read(module: ModuleType, name: str) -> Any:
            place = ModuleType.__getattribute__(module, "__name__"), name
            if place not in self._reads:
                self._reads.add(place)
                self.write("read", place[0], "*" if name == "__dict__" else name)
            return ModuleType.__getattribute__(module, name)

        kind = type("module", (ModuleType,), {"__getattribute__": read}) if watching else ModuleType
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] == "torchrl" and type(module).__name__ == "module":
                module.__class__ = kind

    def _on_line(self, frame: FrameType, _: str, __: object) -> Any:
        place = frame.f_code.co_filename, frame.f_lineno
        if place not in self._lines:
            self._lines.add(place)
            self.write("line", *place)

    def _timer(self, frame: FrameType) -> Any:
        """A tracer for one call, which also adds up the time of its changed lines and callees."""
        changed, since, spent = self._changed[frame.f_code.co_filename], 0.0, 0.0

        def on_event(frame: FrameType, event: str, _: object) -> None:
            nonlocal since, spent
            spent += since and time.monotonic() - since
            self._on_line(frame, event, None)
            if event == "return" and spent and self._costs <= _MOST_COSTS:
                self._costs += 1
                self.write(
                    *("cost", time.monotonic(), spent) if self._costs < _MOST_COSTS else ["costly"]
                )
            since = time.monotonic() if frame.f_lineno in changed else 0

        return on_event

    def _first_call(self, frame: FrameType) -> tuple[CodeType, Any, bool] | None:
        """The code, its tracers, and whether its first argument tells which class is in use."""
        code, scope = frame.f_code, frame.f_globals
        file, names = code.co_filename, code.co_names
        ours = file.startswith(self._package)
        read = []
        if ours or file.startswith(self._suite):
            read = [name for name in names if name in scope or hasattr(builtins, name)]
            read += ["*"] * (not _READING_ANY_GLOBAL.isdisjoint(names))
        place = file, code.co_firstlineno, code.co_name, getattr(code, "co_qualname", None)
        self.write("code", *place, str(scope.get("__name__")), read, names * ours)
        is_method = bool(code.co_argcount) and code.co_varnames[0] in _RECEIVERS
        is_method &= code.co_name != "__init_subclass__"
        # A tensorclass gets its methods from tensordict.
        builds = code.co_name == "__init__" or file.endswith("tensorclass.py")
        # Lines are costly. Those of unchanged code only tell whether a removed statement ran.
        tracer: Any = itertools.repeat(self._on_line, _CALLS_WITH_LINES * ours)
        if not self._changed.get(file, set()).isdisjoint(row[2] for row in code.co_lines()):
            tracer = Hook._timer
        self._codes.append(code)
        return (code, tracer, is_method) if ours or (is_method and builds) else None

    def _on_call(self, frame: FrameType, _: str, __: object) -> Any:
        try:
            known = self._seen[id(frame.f_code)]
        except KeyError:
            known = self._seen[id(frame.f_code)] = self._first_call(frame)
        if not known:
            return None
        code, tracer, has_receiver = known
        if has_receiver and not self.unobtrusive:
            receiver = frame.f_locals.get(code.co_varnames[0])
            kind: Any = receiver if issubclass(type(receiver), type) else type(receiver)
            if id(kind) not in self._receivers and not self._is_importing(frame):
                self._receivers[id(kind)] = kind
                related = *kind.__mro__, *type(kind).__mro__
                own = (c for c in related if str(c.__module__).partition(".")[0] == "torchrl")
                self.write("classes", [f"{c.__module__}:{c.__qualname__}" for c in own])
        return self._timer(frame) if tracer is Hook._timer else next(tracer, None)

    def _is_importing(self, frame: FrameType | None) -> bool:
        """Whether a module of TorchRL is being imported. Defining a class is no use of it."""
        while frame:
            code = frame.f_code
            if code.co_name == "<module>" and code.co_filename.startswith(self._package):
                return True
            frame = frame.f_back
        return False

    def _watch_subprocesses(self) -> None:
        """Logs a Python that starts without this hook. An audit hook would slow every call."""
        start = subprocess.Popen.__init__

        def watched(process: Any, args: Any, *more: Any, **options: Any) -> None:
            words = str(args).split() if isinstance(args, str | os.PathLike) else list(args)
            variables = os.environ if options.get("env") is None else options["env"]
            own = variables.get("PYTHONPATH") != os.getenv("PYTHONPATH")
            if "python" in str(words[0]) and (own or {"-I", "-E", "-S"}.intersection(words)):
                self.write("unseen")
            start(process, args, *more, **options)

        subprocess.Popen.__init__ = watched  # type: ignore[assignment,method-assign]
