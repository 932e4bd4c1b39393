"""Imports a user's file on a commit that lacks some of the names that it imports.

One new import at the top would otherwise leave all the file's older benchmarks unmeasured.
"""

import re
import sys
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from types import ModuleType
from typing import Any, NoReturn, TypeVar

_T = TypeVar("_T")
_LIBRARIES = ("torchrl", "tensordict")


class AbsentAPI(NotImplementedError):
    """The commit lacks something that the benchmark needs. paired_case matches it by name."""


class _Absent(type):
    """A class that stands for a missing name. Any use of it skips the benchmark."""

    def __call__(cls, *_: Any, **__: Any) -> NoReturn:
        raise AbsentAPI(f"{cls._absent} is not in this commit.")

    __bool__ = __iter__ = __getitem__ = __eq__ = __ne__ = __instancecheck__ = __call__
    __hash__ = type.__hash__

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return cls()


def _stand_in(module: str, name: str) -> type:
    return _Absent(name, (), {"_absent": f"{module}.{name}"})


def missing(error: BaseException | None) -> tuple[str, str] | None:
    """The module, and the name in it or "", if a user's import of TorchRL caused the error."""
    while error and not isinstance(error, ImportError):
        error = error.__cause__
    if not isinstance(error, ImportError) or (error.name or "").partition(".")[0] not in _LIBRARIES:
        return None
    *_, (importer, _line) = traceback.walk_tb(error.__traceback__)
    if importer.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        return None
    if isinstance(error, ModuleNotFoundError):
        return str(error.name), ""
    named = re.match(r"cannot import name '(\w+)'", str(error))
    return (str(error.name), named[1]) if named else None


def _absent_module(name: str) -> ModuleType:
    def attribute(attribute: str) -> type:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        return _stand_in(name, attribute)

    module = ModuleType(name)
    vars(module).update(__path__=[], __getattr__=attribute)
    return module


def tolerated(load: Callable[[], _T]) -> _T:
    """Retries `load` until it works, adding a stand-in for each name that it fails to import."""
    planted = set()
    with ExitStack() as undo:
        while True:
            try:
                return load()
            except Exception as error:
                if not (found := missing(error)) or found in planted:
                    raise
            planted.add(found)
            module, name = found
            if name:
                setattr(sys.modules[module], name, _stand_in(module, name))
                undo.callback(delattr, sys.modules[module], name)
            else:
                sys.modules[module] = _absent_module(module)
                undo.callback(sys.modules.pop, module)
