"""Logs the code that a process runs, on every thread and in its forks.

hooks.py runs a copy of this file in spawned workers and subprocesses, so it imports nothing of the
tool. The log is a file, since workers may be killed.
"""

import builtins
import contextlib
import dis
import importlib
import json
import mmap
import os
import re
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
_READING_ANY_GLOBAL = {"globals", "eval", "exec"}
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
_OWN_MODULE = re.compile(r"torchrl(\.|$)")
_LIBRARIES = ("torch", "tensordict")
"""Their imports take seconds under a trace, and run nothing of TorchRL."""
INCIDENTAL = re.compile(
    r"_|(OLD)?PWD|SHLVL|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID"
    r"|(TORCHRL_BENCH|RUNNER|ACTIONS|GITHUB(?!_ACTIONS))_.*"
)
"""The variables of the shell, the CI job and the tool, which differ from one run to the next."""
_address = object.__hash__
"""Tells objects apart as `id` does, but raises no audit event."""

_Tracer = Callable[[FrameType, str, object], Any]


class _Known(NamedTuple):
    on_line: _Tracer
    calls_left: list[int] | None
    """How many more calls get their lines logged, by phase. None if it has changed lines."""
    receiver: str
    """The name of its first argument, if that tells which class is in use."""


@contextlib.contextmanager
def watching_variables(note: Callable[[str], object]) -> Iterator[None]:
    """Notes each environment variable that Python code reads, whether or not it is set.

    Code that goes through all variables is not shown the incidental ones, so that what it does
    holds for the next run too. It can still read them by name.
    """
    kind: Any = type(os.environ)
    get, iterate = kind.__getitem__, kind.__iter__

    def noting_get(variables: Any, name: Any) -> Any:
        if isinstance(name, str | bytes):
            note(os.fsdecode(name))
        return get(variables, name)

    def noting_iterate(variables: Any) -> Any:
        note(ANY)
        return (n for n in iterate(variables) if not INCIDENTAL.fullmatch(os.fsdecode(n)))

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
        # By address, since code objects compare by content. They are held, so none is reused.
        self._seen: dict[int, _Known | None] = {}
        self._codes: list[CodeType] = []
        self._ignored = set[tuple[int, object]]()
        """The line and module at which other libraries' frames start, once they are logged."""
        self._reads = set[tuple[object, ...]]()
        self._watching = contextlib.ExitStack()
        self._stopped = False
        self._receivers: dict[int, type] = {}
        self._costs = 0
        self._importing_torch = False
        self._on_call = self._call_tracer()
        self.unobtrusive = False
        """Set while counting, when reading a frame's locals would keep its tensors alive."""

    def start(self) -> None:
        self._watch_files_and_defaults()
        self._watch_subprocesses()
        self._watching.enter_context(watching_variables(self._note_variable))
        self.watch_modules(True)
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def start_in_new_python(self) -> None:
        """Like `start`, but does not trace importing torch and tensordict, which forks skip."""
        bootstrap: Any = vars(importlib)["_bootstrap"]
        load = bootstrap._find_and_load

        def loading(name: str, *more: Any) -> Any:
            package, tracer, in_torch = (
                name.partition(".")[0],
                sys.gettrace(),
                self._importing_torch,
            )
            if name in sys.modules or package not in (*_LIBRARIES, "torchrl"):
                return load(name, *more)
            self._importing_torch = package == "torch"
            sys.settrace(self._on_call if package == "torchrl" else None)
            try:
                return load(name, *more)
            finally:
                sys.settrace(tracer)
                self._importing_torch = in_torch

        bootstrap._find_and_load = loading
        self.start()

    def leave_out(self, mode: Any) -> None:
        """Stops the trace while this dispatch mode handles one of torch's own operators."""
        handle = mode.__torch_dispatch__

        def untraced(self: Any, operator: Any, types: Any, *more: Any, **options: Any) -> Any:
            tracer = sys.gettrace()
            # Any other operator, or a subclass of tensors, may be TorchRL's.
            sys.settrace(tracer if types or operator.namespace != "aten" else None)
            try:
                return handle(self, operator, types, *more, **options)
            finally:
                sys.settrace(tracer)

        # Later Pythons instrument all code again after each `settrace`.
        if sys.version_info < (3, 12):
            mode.__torch_dispatch__ = untraced

    def _note_variable(self, name: str) -> None:
        if not self._importing_torch:
            self._write_once("variable", name)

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

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Pauses the trace on this thread, for the tool's own work."""
        sys.settrace(None)
        try:
            yield
        finally:
            sys.settrace(self._on_call)

    def _watch_files_and_defaults(self) -> None:
        """Logs the files of TorchRL that are opened, and the functions whose defaults are read."""

        # A closure, not a method: it runs for each traced call, and a method is five times as slow.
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
        for module in map(sys.modules.get, filter(_OWN_MODULE.match, list(sys.modules))):
            if type(module).__name__ == "module":
                module.__class__ = kind

    def _line_tracer(self, file: str, prose_lines: set[int]) -> _Tracer:
        """A tracer for all calls of one code object."""
        phase, seen = self._phase, [set[int]() for _ in range(COMPILER + 1)]

        def on_line(frame: FrameType, _: str, __: object) -> None:
            if (line := frame.f_lineno) in seen[phase[0]]:
                return
            if line in prose_lines and not self._is_importing(frame):
                self._write_once("prose")
                prose_lines.clear()
            if line not in prose_lines:
                seen[phase[0]].add(line)
            if file.startswith(self._package):
                self._write_once("line", file, line, phase[0])

        return on_line

    def _timer(self, frame: FrameType, on_line: _Tracer) -> _Tracer:
        """A tracer for one call, which also adds up the time of its changed lines and callees."""
        changed, since, spent = self._changed[frame.f_code.co_filename], 0.0, 0.0

        def on_event(frame: FrameType, event: str, _: object) -> None:
            nonlocal since, spent
            spent += since and time.monotonic() - since
            on_line(frame, event, None)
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
            read += [ANY] * _may_read_any_global(code)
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
            calls_left = [sys.maxsize] * (COMPILER + 1)
        if not self._changed.get(file, set()).isdisjoint(row[2] for row in code.co_lines()):
            calls_left = None
        self._codes.append(code)
        if not (ours or prose or (is_method and builds)):
            return None
        on_line = self._line_tracer(file, set(_lines_naming(prose, code) if prose else ()))
        return _Known(on_line, calls_left, code.co_varnames[0] if is_method else "")

    def _call_tracer(self) -> _Tracer:
        """The trace function. It runs for each call, so it is a closure and avoids audit events."""
        ignored, seen, receivers, phases = self._ignored, self._seen, self._receivers, self._phase

        def on_call(frame: FrameType, _: str, __: object) -> Any:
            if (start := (frame.f_lineno, frame.f_globals.get("__name__"))) in ignored:
                return None
            try:
                known = seen[_address(code := frame.f_code)]
            except KeyError:
                known = seen[_address(code)] = self._first_call(frame)
                if not known and self._has_its_lines_to_itself(code, frame.f_globals):
                    ignored.add(start)
            if not known:
                return None
            on_line, calls_left, name = known
            if name and not self.unobtrusive:
                receiver = frame.f_locals.get(name)
                kind: Any = receiver if issubclass(type(receiver), type) else type(receiver)
                if _address(kind) not in receivers:
                    self._note_class(kind, frame)
            if calls_left is None:
                return self._timer(frame, on_line)
            calls_left[phase := phases[0]] -= 1
            return on_line if calls_left[phase] >= 0 else None

        return on_call

    def _has_its_lines_to_itself(self, code: CodeType, scope: dict[str, Any]) -> bool:
        """Whether no code that must be logged can start on a line of this code, in its module."""
        file, name = code.co_filename, code.co_name
        if file != scope.get("__file__") and not file.startswith("<frozen "):
            return False
        if not file.startswith(self._suite):
            # A lambda can be the default of an `__init__`.
            return name != "<lambda>"
        return name[0] != "<" and not any(type(c) is CodeType for c in code.co_consts)

    def _note_class(self, kind: type, frame: FrameType) -> None:
        related = *kind.__mro__, *type(kind).__mro__
        own = [c for c in related if str(c.__module__).partition(".")[0] == "torchrl"]
        if not (own and self._is_importing(frame)):
            self._receivers[_address(kind)] = kind
            self.write("classes", [f"{c.__module__}:{c.__qualname__}" for c in own])

    def _is_importing(self, frame: FrameType | None) -> bool:
        """Whether a module of TorchRL is being imported. Defining a class is not using it."""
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


def _may_read_any_global(code: CodeType) -> bool:
    """Whether the code may read any global. A method call such as `module.eval()` does not."""
    names = set(code.co_names)
    if not (found := names & _READING_ANY_GLOBAL):
        return "f_globals" in names
    return not names.isdisjoint(("f_globals", "builtins", "__builtins__")) or any(
        step.opname not in ("LOAD_ATTR", "LOAD_METHOD")
        for step in dis.get_instructions(code)
        if step.opcode in dis.hasname and step.argval in found
    )


def _lines_naming(names: set[str], code: CodeType) -> Iterator[int]:
    starts, line = dict(dis.findlinestarts(code)), code.co_firstlineno
    for instruction in dis.get_instructions(code):
        line = starts.get(instruction.offset) or line
        # A module or a class stores its own docstring.
        is_read = instruction.opname != "STORE_NAME"
        if is_read and type(instruction.argval) is str and instruction.argval in names:
            yield line
