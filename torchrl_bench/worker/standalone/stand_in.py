"""Takes the place of `torchrl._torchrl` until the native extension is compiled.

Any name can be imported from it, so TorchRL takes no fallback. Using one leaves a note in the
process's scratch folder, which no `except` can hide. The tool then compiles and starts again.
"""

import os
from pathlib import Path
from typing import NoReturn

NOTE = "needs-the-extension"


def _used(*_: object, **__: object) -> NoReturn:
    Path(os.environ["TMPDIR"], NOTE).touch()
    raise RuntimeError("TorchRL's native extension has not been compiled yet")


class _Member:
    """Stands for a class, a function or a constant."""


_OPERATIONS = {name for name in (*dir(int), *dir(list)) if name.startswith("__")} - {*dir(object)}
_OTHERS = ("call", "getattr", "instancecheck", "subclasscheck", "eq", "lt", "le", "gt", "ge", "str")
for _name in (*_OPERATIONS, *(f"__{other}__" for other in _OTHERS)):
    setattr(_Member, _name, _used)


def __getattr__(name: str) -> _Member:
    if name == "__all__":
        _used()
    if name.startswith("__"):
        raise AttributeError(name)
    return _Member()
