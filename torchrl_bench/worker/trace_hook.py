"""Logs the code that a process runs, on every thread and in its forks.

hooks.py has a copy do the same in spawned workers and subprocesses,
so this file imports nothing of the tool. The log is a file, since workers may be killed.
"""

import builtins
import contextlib
import dis
import json
import mmap
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

SET_UP, CALLS, COUNTS, COMPILER = range(4)
"""The phases of a trace: anything untimed, the timed calls, the counts, and compiling."""
ANY = "*"
"""In the place of a name or a variable, it stands for all."""

_RECEIVERS = ("self", "cls")
_READING_ANY_GLOBAL = {"globals", "eval", "exec", "f_globals"}
_READING_ANY_MODULE = {"__globals__", "__subclasses__", "get_objects"}
_READING_PROSE = (
    *({"__doc__"}, {"getdoc"}, {"__annotations__"}, {"get_annotations"}, {"get_type_hints"}),
    *({"annotation"}, {"return_annotation"}, {"fields", "type"}, {"__dataclass_fields__", "type"}),
)
"""A function with one of these sets of names may read docstrings or annotations."""
_MOST_COSTS = 20_000
_CALLS_WITH_LINES = 300
_DEFAULTS = {"__defaults__", "__kwdefaults__"}
_OPENING = {"open", "import", "ctypes.dlopen"}


class _Known(NamedTuple):
    code: CodeType
    calls_left: list[int] | None
    """How many more calls get their lines logged, by phase. None if it has changed lines."""
    has_receiver: bool
    """Whether its first argument tells which class is in use."""


@contextlib.contextmanager
def watching_variables(note: Callable[[str], object]) -> Iterator[None]:
    """Notes each environment variable that Python code reads, whether or not it is set."""
    kind: Any = type(os.environ)
    get, iterate = kind.__getitem__, kind.__iter__

    def noting_get(variables: Any, name: Any) -> Any:
        if isinstance(name, str | bytes):
            note(os.fsdecode(name))
        return get(variables, name)

    def noting_iterate(variables: Any) -> Any:
        note(ANY)
        return iterate(variables)

    kind.__getitem__, kind.__iter__ = noting_get, noting_iterate
    try:
        yield
    finally:
        kind.__getitem__, kind.__iter__ = get, iterate


class Hook:
    def __init__(self, log: str, package: str, suite: str, changed: dict[str, list[int]]) -> None:
        """`package` and `suite` are folders. The `changed` lines, by file, are timed."""
        self._descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        # Workers share the phase, since they serve the set-up and the calls alike.
        shared = os.open(f"{log}.phase", os.O_RDWR | os.O_CREAT)
        os.ftruncate(shared, 1)
        self._phase = mmap.mmap(shared, 1)
        self._package, self._suite = package, suite
        self._changed = {file: set(lines) for file, lines in changed.items()}
        # By id, since code objects compare by content. Holding them keeps ids from being reused.
        self._seen: dict[int, _Known | None] = {}
        self._codes: list[CodeType] = []
        self._lines, self._reads = set[tuple[str, int, int]](), set[tuple[object, ...]]()
        self._prose_lines = set[tuple[str, int]]()
        self._watching = contextlib.ExitStack()
        self._stopped = False
        self._receivers: dict[int, type] = {}
        self._costs = 0
        self.unobtrusive = False
        """While counting: reading a frame's locals would keep its tensors alive."""

    def start(self) -> None:
        self._watch_files_and_defaults()
        self._watch_subprocesses()
        self._watching.enter_context(watching_variables(lambda n: self._write_once("variable", n)))
        self.watch_modules(True)
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def stop(self) -> None:
        sys.settrace(None)
        self._stopped = True
        self._watching.close()
        self.watch_modules(False)

    def write(self, *row: object) -> None:
        os.write(self._descriptor, json.dumps(row).encode() + b"\n")

    def _write_once(self, *row: object) -> None:
        if row not in self._reads:
            self._reads.add(row)
            self.write(*row)

    @property
    def phase(self) -> int:
        return self._phase[0]

    @contextlib.contextmanager
    def in_phase(self, phase: int) -> Iterator[None]:
        before, self._phase[0] = self._phase[0], phase
        try:
            yield
        finally:
            self._phase[0] = before

    def _watch_files_and_defaults(self) -> None:
        """Logs the files of TorchRL that are opened, and the functions whose defaults are read."""

        # It runs twice for each traced call, and Python takes five times as long to call a method.
        def on_audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "object.__getattr__":
                if arguments[1] in _DEFAULTS and type(arguments[0]) is FunctionType:
                    code = arguments[0].__code__
                    if code.co_filename.startswith(self._package):
                        self._write_once("inspected", *_place(code))
            elif event in _OPENING and not self._stopped:
                # For an import, it is the file of a native module.
                path = arguments[event == "import"]
                if isinstance(path, str | bytes | os.PathLike):
                    file = os.path.abspath(os.fsdecode(path))  # noqa: PTH100
                    if file.startswith(self._package) and not file.endswith((".py", ".pyc")):
                        self._write_once("file", file, self._phase[0])

        sys.addaudithook(on_audit)

    def watch_modules(self, watching: bool) -> None:
        """Logs what is read from TorchRL's modules, also by a name that is computed."""

        def read(module: ModuleType, name: str) -> Any:
            owner = ModuleType.__getattribute__(module, "__name__")
            self._write_once("read", owner, ANY if name == "__dict__" else name)
            return ModuleType.__getattribute__(module, name)

        kind = type("module", (ModuleType,), {"__getattribute__": read}) if watching else ModuleType
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] == "torchrl" and type(module).__name__ == "module":
                module.__class__ = kind

    def _on_line(self, frame: FrameType, _: str, __: object) -> Any:
        place = frame.f_code.co_filename, frame.f_lineno, self._phase[0]
        if place[:2] in self._prose_lines and not self._is_importing(frame):
            self._write_once("prose")
        if place not in self._lines:
            self._lines.add(place)
            if place[0].startswith(self._package):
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

    def _first_call(self, frame: FrameType) -> _Known | None:
        code, scope = frame.f_code, frame.f_globals
        file, names = code.co_filename, code.co_names
        ours = file.startswith(self._package)
        read, prose = [], set[str]()
        if ours or file.startswith(self._suite):
            read = [name for name in names if name in scope or hasattr(builtins, name)]
            read += [ANY] * (not _READING_ANY_GLOBAL.isdisjoint(names))
            if not _READING_ANY_MODULE.isdisjoint(names):
                self._write_once("read", ANY, ANY)
            # `getattr` takes a name as a string.
            spelled = {*names, *(c for c in code.co_consts if type(c) is str and c[:2] == "__")}
            prose = prose.union(*(words for words in _READING_PROSE if words <= spelled))
        self.write("code", *_place(code), str(scope.get("__name__")), read, names * ours)
        is_method = bool(code.co_argcount) and code.co_varnames[0] in _RECEIVERS
        is_method &= code.co_name != "__init_subclass__"
        # A tensorclass gets its methods from tensordict.
        builds = code.co_name == "__init__" or file.endswith("tensorclass.py")
        # Lines are costly. Those of unchanged code only tell whether a removed statement ran.
        calls_left: list[int] | None = [_CALLS_WITH_LINES * ours] * (COMPILER + 1)
        if prose:
            self._prose_lines |= {(file, line) for line in _lines_naming(prose, code)}
            calls_left = [sys.maxsize] * (COMPILER + 1)
        if not self._changed.get(file, set()).isdisjoint(row[2] for row in code.co_lines()):
            calls_left = None
        self._codes.append(code)
        is_followed = ours or prose or (is_method and builds)
        return _Known(code, calls_left, is_method) if is_followed else None

    def _on_call(self, frame: FrameType, _: str, __: object) -> Any:
        try:
            known = self._seen[id(frame.f_code)]
        except KeyError:
            known = self._seen[id(frame.f_code)] = self._first_call(frame)
        if not known:
            return None
        code, calls_left, has_receiver = known
        if has_receiver and not self.unobtrusive:
            receiver = frame.f_locals.get(code.co_varnames[0])
            kind: Any = receiver if issubclass(type(receiver), type) else type(receiver)
            if id(kind) not in self._receivers and not self._is_importing(frame):
                self._receivers[id(kind)] = kind
                related = *kind.__mro__, *type(kind).__mro__
                own = (c for c in related if str(c.__module__).partition(".")[0] == "torchrl")
                self.write("classes", [f"{c.__module__}:{c.__qualname__}" for c in own])
        if calls_left is None:
            return self._timer(frame)
        calls_left[phase := self._phase[0]] -= 1
        return self._on_line if calls_left[phase] >= 0 else None

    def _is_importing(self, frame: FrameType | None) -> bool:
        """Whether a module of TorchRL is being imported. Defining a class is no use of it."""
        while frame:
            code = frame.f_code
            if code.co_name == "<module>" and code.co_filename.startswith(self._package):
                return True
            frame = frame.f_back
        return False

    def _watch_subprocesses(self) -> None:
        """Logs a Python that starts without this hook."""
        start = subprocess.Popen.__init__

        def watched(process: Any, args: Any, *more: Any, **options: Any) -> None:
            words = str(args).split() if isinstance(args, str | os.PathLike) else list(args)
            variables = os.environ if options.get("env") is None else options["env"]
            own = variables.get("PYTHONPATH") != os.getenv("PYTHONPATH")
            if "python" in str(words[0]) and (own or {"-I", "-E", "-S"}.intersection(words)):
                self.write("unseen")
            start(process, args, *more, **options)

        subprocess.Popen.__init__ = watched  # type: ignore[assignment,method-assign]


def _place(code: CodeType) -> tuple[object, ...]:
    return code.co_filename, code.co_firstlineno, code.co_name, getattr(code, "co_qualname", None)


def _lines_naming(names: set[str], code: CodeType) -> Iterator[int]:
    starts, line = dict(dis.findlinestarts(code)), code.co_firstlineno
    for instruction in dis.get_instructions(code):
        line = starts.get(instruction.offset) or line
        if type(instruction.argval) is str and instruction.argval in names:
            yield line
