"""Digests of live objects, equal in two processes if the objects are alike.

They leave out where one of TorchRL's functions or classes is defined, so that moving it changes
nothing.
"""

import gc
import hashlib
import os
import re
import sys
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

_DEEPEST = 8
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range)
_PROSE = {
    *("__doc__", "__module__", "__annotations__", "__dict__", "__weakref__", "_abc_impl"),
    *("__firstlineno__", "__static_attributes__", "__annotate_func__", "__annotations_cache__"),
}
_ADDRESS = re.compile(r"0x[0-9a-f]{6,}")
_OF_A_FIELD = ("name", "default", "default_factory", "init", "kw_only")
EXTENSION = "torchrl._torchrl"


def short(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(errors="replace"), digest_size=8).hexdigest()


def members(owner: Any) -> dict[str, Any]:
    """What a module or a class defines."""
    found = dict(vars(owner))
    return {name: v for name, v in found.items() if isinstance(name, str) and name not in _PROSE}


def function_in(value: Any) -> FunctionType | None:
    """The function of a `def`, from under its descriptor and its decorators."""
    for _ in range(_DEEPEST):
        if issubclass(type(value), property):
            value = value.fget
        elif issubclass(type(value), staticmethod | classmethod):
            value = value.__func__
        elif type(value).__name__ == "cached_property":
            value = value.func
        elif "__wrapped__" in (own := _attributes(value)):
            value = own["__wrapped__"]
        else:
            break
    return value if type(value) is FunctionType else None


def _attributes(value: Any) -> dict[str, Any]:
    """An object's `__dict__`, without running its `__getattr__`: that may import or raise."""
    try:
        found = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return found if type(found) is dict else {}


def is_def(name: str, value: Any) -> bool:
    """Whether the name is bound to a function of that name, and not to another or a closure."""
    function = function_in(value)
    return bool(function and function.__name__ == name and "<" not in function.__qualname__)


class Digester:
    def __init__(self, build: str, packages: tuple[str, ...], extension: str) -> None:
        """The classes of `packages` count with their attributes, and other classes by name."""
        self._build, self._packages, self._extension = build, packages, extension
        self._shapes: dict[type, str] = {}
        self._kinds: dict[int, tuple[type, str]] = {}
        """By id, since a metaclass may define equality. The class is kept so that its id is."""

    def is_own(self, kind: type) -> bool:
        return str(vars(kind).get("__module__")).partition(".")[0] in self._packages

    def _name(self, definition: Any) -> str:
        module = str(getattr(definition, "__module__", None))
        is_own = module.partition(".")[0] in self._packages
        return f"{'' if is_own else module}:{definition.__qualname__}"

    def of_binding(self, name: str, value: Any) -> str:
        """What code that names it depends on. What is in a function counts only if it runs."""
        if is_def(name, value):
            return f"def {self._name(function_in(value))}"
        if issubclass(type(value), type) and self.is_own(value):
            return self.shape(value)
        return self.of(value)

    def shape(self, kind: type) -> str:
        """A class's bases, and its attributes and theirs. Its methods are left out."""
        if kind not in self._shapes:
            self._shapes[kind] = kind.__qualname__
            data = {
                name: self.of_binding(name, value)
                for name, value in members(kind).items()
                if not is_def(name, value)
            }
            related = [*kind.__bases__, type(kind)]
            others = [self.shape(k) if self.is_own(k) else self.of(k) for k in related]
            self._shapes[kind] = short(self.of(kind), sorted(data.items()), others)
        return self._shapes[kind]

    def of(self, value: Any, depth: int = _DEEPEST) -> str:
        kind = type(value)
        if kind in _PLAIN:
            return short(value.replace(self._build, "") if kind is str else value)
        if issubclass(kind, ModuleType):
            return short(_attributes(value).get("__name__"))
        if issubclass(kind, type | BuiltinFunctionType):
            native = getattr(value, "__module__", None) == EXTENSION
            return short(self._name(value), self._extension * native)
        if id(kind) not in self._kinds:
            self._kinds[id(kind)] = kind, self.of(kind)
        name = self._kinds[id(kind)][1]
        return short(name, self._parts(value, depth - 1)) if depth else name

    def _parts(self, value: Any, depth: int) -> object:
        kind, torch = type(value), sys.modules["torch"]
        if kind is FunctionType:
            code, cells = value.__code__, value.__closure__ or ()
            # A lambda's code has no name by which a trace could tell it from another.
            body = code if code.co_name == "<lambda>" else code.co_name
            # torch.compiler's wrappers hold their own address.
            own = {k: v for k, v in vars(value).items() if type(v) is not int or v != id(value)}
            parts = body, value.__defaults__, value.__kwdefaults__, cells, own
            return self._name(value), [self.of(part, depth) for part in parts]
        if kind is CodeType:
            return value.co_code, value.co_names, self.of(value.co_consts, depth)
        if issubclass(kind, set | frozenset):
            return sorted(self.of(member, depth) for member in value)
        if issubclass(kind, dict):
            items = [(self.of(k, depth), self.of(v, depth)) for k, v in dict.items(value)]
            # The order of a dict that was filled from a set differs between processes.
            return sorted(items)
        if issubclass(kind, list | tuple):
            return [self.of(member, depth) for member in value]
        if issubclass(kind, os.PathLike | BaseException):
            return str(value).replace(self._build, "")
        if issubclass(kind, torch.Tensor):
            return repr(value), tuple(getattr(value, "shape", ()))
        if kind.__module__ == "dataclasses" and kind.__name__ == "Field":
            return [self.of(getattr(value, name), depth) for name in _OF_A_FIELD]
        if kind.__module__ == "logging":
            # A logger leads to all others.
            return getattr(value, "name", None), getattr(value, "level", None)
        if own := _attributes(value):
            return self.of({k: v for k, v in own.items() if k not in _PROSE}, depth)
        if inner := [part for part in gc.get_referents(value) if part is not kind]:
            return [self.of(part, depth) for part in inner]
        return _ADDRESS.sub("", _text(value))


def _text(value: object) -> str:
    try:
        return repr(value)
    except Exception:
        return ""
