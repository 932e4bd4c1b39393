"""A name that a commit of TorchRL lacks skips the cases that use it, and no others."""

import builtins
import inspect
import re
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, NoReturn

from .skips import AbsentAPI, missing

_SUITE = __name__.partition(".")[0]


class _StandIn(type):
    """A class in place of a missing name. It can be stored and subclassed, and any use skips."""

    _missing: str

    def __call__(cls, *_: Any, **__: Any) -> NoReturn:
        raise missing(cls._missing)

    __iter__ = __getitem__ = __call__

    def __getattr__(cls, name: str) -> NoReturn:
        # Tools that inspect a module probe its classes for private names.
        raise AttributeError(name) if name.startswith("_") else missing(cls._missing)


@contextmanager
def tolerated() -> Iterator[None]:
    """Within it, `from torchrl... import name` binds a stand-in if the commit lacks the name.

    A name that exists is bound to TorchRL's own object, so a timed call pays nothing.
    """
    usual = builtins.__import__

    def one(module: str, name: str) -> Any:
        try:
            return getattr(usual(module, fromlist=[name]), name)
        except (ImportError, AttributeError) as error:
            if not (dotted := _missing_name(error)):
                raise
            return _StandIn(name, (), {"_missing": dotted})

    def tolerant(module: str, _globals: Any, _locals: Any, names: Sequence[str], level: int) -> Any:
        if level or not names or not _is_torchrls(module):
            raise ImportError("Only `from torchrl... import ...` belongs in `absent.tolerated()`")
        # TorchRL's own imports must fail as they do for its users.
        with _importing_by(usual):
            return SimpleNamespace(**{name: one(module, name) for name in names})

    with _importing_by(tolerant):
        yield


@contextmanager
def _importing_by(function: Any) -> Iterator[None]:
    before, builtins.__import__ = builtins.__import__, function
    try:
        yield
    finally:
        builtins.__import__ = before


def require(name: Any) -> None:
    """Skips now, for an imported name that the set-up would not use."""
    if isinstance(name, _StandIn):
        raise missing(name._missing)


def skip_for(error: BaseException | None) -> None:
    """Skips if the error, or one that it wraps, is the suite's use of a missing name."""
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        if isinstance(error, AbsentAPI):
            raise AbsentAPI(str(error))
        if dotted := _missing_name(error):
            raise missing(dotted)
        error = error.__cause__ or error.__context__


def _missing_name(error: BaseException) -> str | None:
    """The name of TorchRL's that the suite asked for in vain. None if TorchRL itself asked."""
    if isinstance(error, ModuleNotFoundError):
        module, name = error.name or "", None
    elif isinstance(error, ImportError) and (
        found := re.match(r"cannot import name '(\w+)'", str(error))
    ):
        module, name = error.name or "", found[1]
    elif isinstance(error, AttributeError) and inspect.ismodule(error.obj):
        module, name = error.obj.__name__, error.name
    else:
        return None
    askers = []
    for frame, _ in traceback.walk_tb(error.__traceback__):
        owner = str(frame.f_globals.get("__name__"))
        # A module's own `__getattr__` only answers the question.
        answers = owner == module and frame.f_code.co_name == "__getattr__"
        if (_is_torchrls(owner) and not answers) or owner.partition(".")[0] == _SUITE:
            askers.append(owner)
    if not _is_torchrls(module) or not askers or _is_torchrls(askers[-1]):
        return None
    return f"{module}.{name}" if name else module


def _is_torchrls(module: str) -> bool:
    return module.partition(".")[0] == "torchrl"
