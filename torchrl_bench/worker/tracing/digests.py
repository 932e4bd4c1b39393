"""Digests of live objects, equal in two processes only if the objects hold the same values.

A digest covers all that an object holds, at any depth and in order. It stops at a module, at what
another library had before TorchRL's import, and at a `def` of TorchRL, whose code and defaults
count for the cases that run it. An object whose state cannot be read differs between builds.
"""

import abc
import contextvars
import copyreg
import dis
import functools
import gc
import inspect
import re
import sys
import threading
import types
import weakref
from collections.abc import Iterable, Mapping, Set
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from ..graph_hash import GraphHash, Node, short
from ..places import qualified_name

PLAIN = (type(None), bool, int, float, complex, str, bytes, range)
EXTENSION = "torchrl._torchrl"
_NOT_STATE = {
    *("__doc__", "__module__", "__annotations__", "__dict__", "__weakref__", "_abc_impl"),
    *("__firstlineno__", "__static_attributes__", "__annotate_func__", "__annotations_cache__"),
    "__slotnames__",
}
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_OF_A_FIELD = ("name", "default", "default_factory", "init", "kw_only", "metadata")
_NATIVE_METHODS = (types.WrapperDescriptorType, types.MethodDescriptorType, BuiltinFunctionType)
_DESCRIPTORS = (
    *(types.WrapperDescriptorType, types.MethodDescriptorType, types.ClassMethodDescriptorType),
    *(types.GetSetDescriptorType, types.MemberDescriptorType),
)
_ONLY_REFERENCES = (
    *(types.MethodType, types.MethodWrapperType, types.CellType, types.MappingProxyType),
    *(types.GenericAlias, types.UnionType, staticmethod, classmethod, super, threading.local),
    *(type(threading.Lock()), type(threading.RLock()), type(functools.cache(abs))),
)
"""Native types whose whole state the garbage collector sees."""

_Parts = tuple[object, Iterable[object]]
"""What an object is, and what it holds."""


def members(owner: Any) -> dict[str, Any]:
    """What a module or a class defines."""
    found = dict(vars(owner))
    return {
        name: v for name, v in found.items() if isinstance(name, str) and name not in _NOT_STATE
    }


def attributes(value: Any) -> dict[str, Any]:
    """An object's `__dict__`, without running its `__getattr__`: that may import or raise."""
    try:
        found = object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return {}
    return found if issubclass(type(found), dict) else {}


class Digester:
    def __init__(
        self,
        build: str,
        packages: tuple[str, ...],
        extension: str,
        namesakes: Set[str],
        foreign: Mapping[int, str],
    ) -> None:
        """`packages` are TorchRL and the suite, and `extension` is the native extension's digest.

        Only the functions and classes in `namesakes` count with their place, so that moving any
        other changes nothing. `foreign` names, by id, the objects that belong to other libraries.
        """
        self._build, self._packages, self._extension = build, packages, extension
        self._namesakes, self._foreign = namesakes, foreign
        self._objects: dict[int, Any] = {}
        """Holding them keeps their ids from being reused."""
        self._homes: dict[int, str] = {}
        """The path by which each object was first found. It tells equal lists from a shared one."""
        self._nodes: dict[int, Node] = {}
        self._unreadable = Node(short("unreadable", build), [])
        self._values, self._with_methods = GraphHash(self._node), GraphHash(self._node_with_methods)
        self._with_prose = GraphHash(self._node_with_prose)

    def of(self, value: Any, name: str = "") -> str:
        """A value's digest. It covers a class's bases and attributes, not undecorated methods."""
        return self._values.of(self._key(value, name))

    def with_methods(self, value: Any) -> str:
        """As `of`, with the names of all methods of the classes that it holds."""
        return self._with_methods.of(self._key(value, ""))

    def with_prose(self, value: Any) -> str:
        """As `of`, with the docstrings and annotations of its classes and functions."""
        return self._with_prose.of(self._key(value, ""))

    def is_own(self, value: Any) -> bool:
        """Whether a module, class or function is of TorchRL or the suite."""
        if issubclass(type(value), ModuleType):
            module = attributes(value).get("__name__")
        elif type(value) is FunctionType:
            module = value.__globals__.get("__name__")
        else:
            module = vars(value).get("__module__") if issubclass(type(value), type) else None
        return str(module).partition(".")[0] in self._packages

    def is_def(self, value: Any) -> bool:
        """Whether it is a top-level function or a method in TorchRL's files."""
        if type(value) is not FunctionType:
            return False
        code = value.__code__
        is_named = not (code.co_flags & inspect.CO_NESTED or code.co_name == "<lambda>")
        return is_named and code.co_filename.startswith(f"{self._build}/torchrl/")

    def _key(self, value: Any, home: str) -> int:
        if (key := id(value)) not in self._objects:
            self._objects[key], self._homes[key] = value, home
        return key

    def _node(self, key: int) -> Node:
        if not (node := self._nodes.get(key)):
            value = self._objects[key]
            is_named = issubclass(type(value), type) or self.is_def(value)
            home = value.__qualname__ if is_named else self._homes[key]
            try:
                node = self._holder(*self._parts(value), home, type(value) is not _Unordered)
            except Exception:
                node = self._unreadable
            self._nodes[key] = node
        return node

    def _holder(
        self, label: object, held: Iterable[Any], home: str | None, ordered: bool = True
    ) -> Node:
        """The node of an object that holds `held`. Plain values go in the label, not in nodes."""
        plain, children, objects = [], [], self._objects
        for position, value in enumerate(held):
            if (kind := type(value)) in PLAIN:
                plain.append(repr(value.replace(self._build, "") if kind is str else value))
            else:
                plain.append("")
                if (key := id(value)) not in objects:
                    objects[key] = value
                    self._homes[key] = "" if home is None else f"{home}.{position * ordered}"
                children.append(key)
        return Node(short(label, plain if ordered else sorted(plain)), children, ordered)

    def _node_with_methods(self, key: int) -> Node:
        node, value = self._node(key), self._objects[key]
        if issubclass(type(value), type) and self.is_own(value):
            return node._replace(label=short(node.label, sorted(members(value))))
        return node

    def _node_with_prose(self, key: int) -> Node:
        node, value = self._node(key), self._objects[key]
        is_defined = issubclass(type(value), (type, FunctionType)) and self.is_own(value)
        if not is_defined or value.__module__ == EXTENSION:
            return node
        try:
            # A dataclass without a docstring gets its signature, with the defaults' addresses.
            text = _ADDRESS.sub("", str(value.__doc__))
            hints = value.__annotations__
            held = text, len(hints), *hints, *hints.values(), *members(value).values()
            prose = self._holder(node.label, held, None)
        except Exception:
            return node._replace(label=self._unreadable.label)
        return Node(prose.label, [*node.children, *prose.children])

    def _parts(self, value: Any) -> _Parts:
        kind = type(value)
        if kind in PLAIN:
            return repr(value.replace(self._build, "") if kind is str else value), ()
        if kind in (tuple, _Unordered):
            return kind.__name__, value
        if issubclass(kind, ModuleType):
            name = attributes(value).get("__name__")
            return ("module", name, self._extension * (name == EXTENSION)), ()
        if id(value) in self._foreign:
            return self._foreign[id(value)], ()
        if issubclass(kind, type):
            return self._class(value)
        if kind is FunctionType:
            return self._function(value)
        if kind is CodeType:
            names = value.co_names, value.co_varnames, value.co_freevars
            return (value.co_code, names), value.co_consts
        if issubclass(kind, BuiltinFunctionType):
            native = self._extension * (value.__module__ == EXTENSION)
            owner = None if value.__module__ else value.__self__
            return (value.__module__, value.__name__, native), [owner]
        if kind in _DESCRIPTORS:
            return value.__name__, [value.__objclass__]
        # Libraries cache these objects, so the path by which one was first found means nothing.
        is_cached = kind is frozenset or kind.__module__ in ("typing", "re", "logging")
        return "" if is_cached else short(self._homes[id(value)]), [kind, *self._state(value)]

    def _class(self, kind: type) -> _Parts:
        module, name = kind.__module__, kind.__qualname__
        if module == EXTENSION:
            return (name, self._extension), ()
        if not self.is_own(kind) and (_is_importable(kind) or _is_native(kind)):
            return (module, name), ()
        own = members(kind).items()
        data = {key: v for key, v in own if not self._is_plain_method(f"{name}.{key}", v)}
        label = module * (name in self._namesakes), name, list(data)
        is_abstract = "_abc_impl" in vars(kind)
        registered = _Unordered(vars(abc)["_get_dump"](kind)[0] if is_abstract else ())
        return label, [type(kind), kind.__bases__, registered, *data.values()]

    def _is_plain_method(self, name: str, value: Any) -> bool:
        """Whether it is an undecorated `def` of this name, which counts only if a case runs it."""
        if type(value) is property:
            functions = [f for f in (value.fget, value.fset, value.fdel) if f]
        else:
            functions = [value.__func__ if type(value) in (staticmethod, classmethod) else value]
        return all(
            self.is_def(f) and qualified_name(f.__code__) == name and not vars(f) for f in functions
        )

    def _function(self, function: FunctionType) -> _Parts:
        code = function.__code__
        # torch.compiler's wrappers hold their own address.
        own = {
            k: v for k, v in members(function).items() if type(v) is not int or v != id(function)
        }
        if self.is_def(function):
            if (name := qualified_name(code)) not in self._namesakes:
                return (name, list(own)), own.values()
            place = code.co_filename.removeprefix(self._build)
            return (name, list(own), place), [*own.values(), without_docstring(code)]
        # Another library's wrapper takes the name of TorchRL's function, and holds its settings.
        is_wrapper = str(function.__module__).partition(".")[0] in self._packages
        if not (is_wrapper or self.is_own(function)) and _is_importable(function):
            return (function.__module__, function.__qualname__), ()
        # A trace cannot tell a lambda or an inner function from others of its name.
        held = [without_docstring(code), *arguments_of(function), *own.values()]
        scope = function.__globals__
        if attributes(sys.modules.get(scope.get("__name__", ""))) is not scope:
            held += [scope[name] for name in code.co_names if name in scope]
        return (code.co_name, list(own)), held

    def _state(self, value: Any) -> list[object]:
        kind: Any = type(value)
        if issubclass(kind, PurePath):
            return [str(value)]
        if kind.__module__ == "dataclasses" and kind.__name__ == "Field":
            return [getattr(value, name) for name in _OF_A_FIELD]
        if kind.__module__ == "logging":
            # A logger refers to all other loggers, so only its name and level count.
            return [getattr(value, "name", None), getattr(value, "level", None)]
        native = next(base for base in kind.__mro__ if _is_native(base))
        named = [item for item in attributes(value).items() if item[0] not in _NOT_STATE]
        for base in kind.__mro__:
            for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
                if type(slot) is types.MemberDescriptorType and _is_filled(slot, value):
                    named.append((name, slot.__get__(value)))
        return [tuple(named), *_native_state(native, value)]


class _Unordered(tuple[object, ...]):
    """The members of a set."""


def arguments_of(function: FunctionType) -> tuple[object, ...]:
    """A function's defaults, keyword defaults and closure."""
    return function.__defaults__, function.__kwdefaults__, function.__closure__


def without_docstring(code: CodeType) -> CodeType:
    """The code without its docstring, which is a first constant that no instruction loads."""
    if not (code.co_consts and type(code.co_consts[0]) is str):
        return code
    if any(i.opcode in dis.hasconst and i.arg == 0 for i in dis.get_instructions(code)):
        return code
    return code.replace(co_consts=(None, *code.co_consts[1:]))


def _is_importable(definition: Any) -> bool:
    found: Any = sys.modules.get(definition.__module__)
    for name in definition.__qualname__.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return found is definition


def _is_native(kind: type) -> bool:
    """Whether C code defines it, so that its instances may have state that Python cannot see."""
    own = (v for v in vars(kind).values() if type(v) in _NATIVE_METHODS)
    return any(getattr(v, "__objclass__", getattr(v, "__self__", None)) is kind for v in own)


def _is_filled(slot: types.MemberDescriptorType, value: object) -> bool:
    try:
        slot.__get__(value)
    except AttributeError:
        return False
    return True


def _native_state(native: Any, value: Any) -> Iterable[object]:
    """The state that `value` has as an instance of this native type. Raises if it is hidden."""
    if native is object or native.__qualname__ == "Generic":
        return ()
    if native in PLAIN:
        return [native.__repr__(value)]
    if native in (list, tuple):
        return list(native.__iter__(value))
    if native is dict:
        return [part for item in dict.items(value) for part in item]
    if native in (set, frozenset):
        found = tuple(native.__iter__(value))
        # Other members are ordered by their addresses or by the hash seed.
        return [found if all(type(m) in (int, float) for m in found) else _Unordered(found)]
    if native is property:
        return value.fget, value.fset, value.fdel
    if native is types.GeneratorType and inspect.getgeneratorstate(value) == inspect.GEN_CREATED:
        # A `contextmanager` that decorates a function holds one.
        return value.gi_code, tuple(value.gi_frame.f_locals.items())
    if native is weakref.ref:
        return [weakref.ref.__call__(value)]
    if native is contextvars.ContextVar:
        return [*gc.get_referents(value), value.get(None)]
    if native in _ONLY_REFERENCES:
        return [
            part for part in gc.get_referents(value) if part is not attributes(value) or not part
        ]
    if isinstance(value, sys.modules["torch"].Tensor) and hasattr(value, "stride"):
        layout = value.dtype, value.device, value.shape, value.stride(), value.requires_grad
        return repr(layout), repr(value.tolist()), value.grad if value.is_leaf else None
    reduce = copyreg.dispatch_table.get(native, lambda _: native.__reduce_ex__(value, 4))
    if isinstance(pickled := reduce(value), str):
        return [pickled]
    items = (tuple(part or ()) for part in pickled[3:5])
    return [
        *pickled[:3],
        *items,
        *(repr(getattr(value, name, "")) for name in ("strides", "flags")),
    ]
