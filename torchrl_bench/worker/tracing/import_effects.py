"""Follows TorchRL's import, and finds the statements in it that act on other libraries.

No digest of TorchRL's values shows what such a statement did, so its inputs are digested instead.
"""

import collections
import inspect
import sys
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import (
    BuiltinFunctionType,
    FrameType,
    FunctionType,
    GeneratorType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple

from ..graph_hash import short
from .digests import PLAIN, Digester, arguments_of, attributes, without_docstring

_CONTAINERS = (dict, list, set, tuple, bytearray, collections.deque, GeneratorType)
_WITHOUT_EFFECTS = {
    *("builtins", "typing", "typing_extensions", "re", "math", "functools", "_functools"),
    *("collections", "dataclasses", "operator", "_operator", "inspect", "copy", "textwrap"),
    *("os", "posix", "posixpath", "importlib", "packaging", "logging", "platform", "time"),
    *("threading", "_thread", "json", "shutil", "numpy", "torch", "tensordict", "None"),
}
"""These modules' functions count as pure if the result is kept, unless named like a setter."""
_ABSENT = object()


class Statement(NamedTuple):
    """A copy of `Effect` in repo/effects.py, which worker/ may not import."""

    in_function: bool
    first: int
    last: int
    code: str
    paths: list[list[str]]
    calls: list[list[str]]
    names: list[str]


class _Run(NamedTuple):
    code: str
    place: str
    paths: list[list[Any]]
    """The objects on the way to what it calls or changes."""
    inputs: list[Any]


class Effects:
    def __init__(self, statements: Mapping[str, Sequence[Statement]]) -> None:
        """`statements` is keyed by file path."""
        self._statements = statements
        self._by_line: dict[str, dict[tuple[bool, int], Statement]] = {}
        self._runs: list[_Run] = []
        self._open: dict[FrameType, tuple[Statement, _Run]] = {}

    @contextmanager
    def following(self) -> Iterator[None]:
        sys.settrace(self._on_call)
        try:
            yield
        finally:
            sys.settrace(None)

    def _on_call(self, frame: FrameType, *_: object) -> Any:
        code = frame.f_code
        if code.co_filename not in self._statements:
            return None
        if code.co_filename not in self._by_line:
            self._by_line[code.co_filename] = {
                (statement.in_function, number): statement
                for statement in self._statements[code.co_filename]
                for number in range(statement.first, statement.last + 1)
            }
        if code.co_flags & inspect.CO_OPTIMIZED:
            # A function that a running statement calls is one of that statement's inputs too.
            for _, run in self._open.values():
                run.inputs.extend(
                    [
                        without_docstring(code),
                        *_named(code.co_names, frame),
                        *frame.f_locals.values(),
                    ]
                )
        return self._on_line

    def _on_line(self, frame: FrameType, event: str, _: object) -> Any:
        code = frame.f_code
        in_function = bool(code.co_flags & inspect.CO_OPTIMIZED)
        statement = self._by_line[code.co_filename].get((in_function, frame.f_lineno))
        if event == "return" or not statement:
            self._open.pop(frame, None)
        elif statement is not self._open.get(frame, (None,))[0]:
            place = f"{frame.f_globals.get('__name__')}, line {statement.first}"
            paths = [_follow(path, frame) for path in statement.paths]
            callees = (_follow(path, frame)[-1:] for path in statement.calls)
            paths += [callee for callee in callees if any(map(_may_have_an_effect, callee))]
            run = _Run(statement.code, place, paths, _named(statement.names, frame))
            self._runs.append(run)
            self._open[frame] = statement, run
        return self._on_line

    def outside(self, digester: Digester, shared: Container[int]) -> dict[str, str]:
        """The place of each statement that acted on another library, by its digest.

        `shared` has the ids of the objects that other libraries hold.
        """

        def is_inside(value: Any) -> bool:
            if type(value) is MethodType:
                value = value.__self__
            if type(value) in PLAIN or digester.is_own(value) or digester.is_own(type(value)):
                return True
            return isinstance(value, _CONTAINERS) and id(value) not in shared

        found: dict[str, str] = {}
        for run in self._runs:
            if not all(is_inside(value) for path in run.paths for value in path):
                functions = [value for value in run.inputs if type(value) is FunctionType]
                inputs = (*run.inputs, *map(arguments_of, functions))
                digest = short(run.code, digester.of(inputs))
                # A statement that runs again, or after another one, may have another effect.
                found[short(digest, next(reversed(found), ""))] = run.place
        return found


def _may_have_an_effect(callee: object) -> bool:
    is_function = type(callee) in (FunctionType, BuiltinFunctionType)
    return is_function and str(callee.__module__).partition(".")[0] not in _WITHOUT_EFFECTS


def _look_up(name: str, frame: FrameType) -> Any:
    scopes = frame.f_locals, frame.f_globals, frame.f_builtins
    return next((scope[name] for scope in scopes if name in scope), _ABSENT)


def _named(names: Iterable[str], frame: FrameType) -> list[Any]:
    """The values of these names in the frame, and in the modules of TorchRL among them."""
    found = [value for name in names if (value := _look_up(name, frame)) is not _ABSENT]
    for value in found:
        own = attributes(value) if issubclass(type(value), ModuleType) else {}
        if str(own.get("__name__")).partition(".")[0] == "torchrl":
            new = (own[name] for name in names if name in own)
            found += [member for member in new if not any(member is old for old in found)]
    return found


def _follow(path: list[str], frame: FrameType) -> list[Any]:
    """The objects that a dotted name goes through, up to the last one's owner. It runs no code."""
    if path[0] == "super":
        return []
    found = [_look_up(path[0], frame)]
    for name in path[1 : None if issubclass(type(found[0]), ModuleType) else -1]:
        value = inspect.getattr_static(found[-1], name, _ABSENT)
        if name != "?" and (value is _ABSENT or inspect.isdatadescriptor(value)):
            break
        found.append(value)
    return found
