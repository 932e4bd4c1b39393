"""Lists the classes that TorchRL's packages export."""

import contextlib
import enum
import importlib
import inspect
from pathlib import Path

from ..places import relative


def of(package: str) -> list[tuple[str, str]]:
    """The file and name of each exported class, subpackages included. Exceptions, enums and
    protocols do no work, and are left out."""
    try:
        folder = Path(importlib.import_module(package).__file__ or "").parent
    except ImportError:
        return []
    found = set()
    for front_page in folder.rglob("__init__.py"):
        name = ".".join([package, *front_page.parent.relative_to(folder).parts])
        with contextlib.suppress(ImportError):
            module = importlib.import_module(name)
            exported = getattr(module, "__all__", None) or dir(module)
            for kind in (getattr(module, member, None) for member in exported):
                if inspect.isclass(kind) and _does_work(kind, package):
                    found.add((relative(inspect.getfile(kind)), kind.__name__))
    return sorted(found)


def _does_work(kind: type, package: str) -> bool:
    public = f"{kind.__module__}.".startswith(f"{package}.") and kind.__name__[0] != "_"
    is_protocol = getattr(kind, "_is_protocol", False)
    return public and not is_protocol and not issubclass(kind, BaseException | enum.Enum)
