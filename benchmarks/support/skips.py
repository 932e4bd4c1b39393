"""The only reasons for which a case may skip. Any other error is a failure."""

import importlib
import importlib.util
import inspect
import os
import re
import shutil
from collections.abc import Iterable
from importlib import metadata
from typing import Any

from packaging.version import Version


class Skip(NotImplementedError):
    """asv skips a case whose setup raises NotImplementedError."""


class AbsentAPI(Skip):
    """The commit lacks something that the case needs."""


def missing(dotted_name: str, note: str = "") -> AbsentAPI:
    """The gate tells a removed name from an old release by these words."""
    return AbsentAPI(f"{dotted_name} is not in this commit{note}")


def optional(module: str) -> Any:
    package = module.partition(".")[0]
    if importlib.util.find_spec(package) is None:
        raise Skip(f"the optional package {package} is not installed")
    return importlib.import_module(module)


def require_extension(device: str = "cpu") -> None:
    if importlib.util.find_spec("torchrl._torchrl") is None:
        raise Skip("built without the native extension: install a C++ compiler")
    # TorchRL swallows a failure to load it.
    importlib.import_module("torchrl._torchrl")
    samplers = importlib.import_module("torchrl.data.replay_buffers.samplers")
    # Releases that do not know this name keep their priorities on the host.
    if device == "cuda" and getattr(samplers, "CudaSumSegmentTreeFp32", ...) is None:
        raise Skip("the native extension was built without its CUDA part: install nvcc")


def api(module: str, name: str, since: str) -> Any:
    """Something that release `since` added. A commit has that number before it has all of it."""
    try:
        found = importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            require_release(since, name)
            raise
        found = None
    except ImportError:
        require_release(since, name)
        raise
    if not hasattr(found, name):
        raise missing(f"{module}.{name}", f" (TorchRL {since} added it)")
    return getattr(found, name)


def require_release(since: str, feature: str) -> None:
    """Skips on commits before release `since`. Its own pre-releases come before it."""
    if _version() < Version(since):
        raise AbsentAPI(f"{feature} is newer than this commit (TorchRL {since})")


def require_arguments(kind: type, names: Iterable[str]) -> None:
    """Skips unless the class takes these arguments, which its release may not have yet."""
    known = inspect.signature(kind.__init__).parameters  # type: ignore[misc]
    takes_any = any(found.kind is found.VAR_KEYWORD for found in known.values())
    for name in (name for name in names if not (takes_any or name in known)):
        raise missing(f"The argument {name} of {kind.__name__}")


def explain_old_commit(error: Exception) -> None:
    """Skips if the error shows that a commit before 0.10 lacks a name or an argument.

    From 0.10 on, each case states what it needs, and such an error is a failure.
    """
    owner = ""
    if isinstance(error, ImportError):
        owner = error.name or ""
    elif isinstance(error, AttributeError):
        lacking = error.obj
        owner = lacking.__name__ if inspect.ismodule(lacking) else type(lacking).__module__
    rejected = isinstance(error, TypeError) and re.search("unexpected keyword|unknown", str(error))
    if rejected or owner.startswith(("torchrl", "tensordict")):
        require_release("0.10", f"What the case needs ({error})")


def _version() -> Version:
    # Whatever follows the numbers in version.txt need not be a valid version.
    numbers, rest = re.findall(r"(\d+(?:\.\d+)*)([^+]*)", metadata.version("torchrl"))[0]
    return Version(f"{numbers}.dev0" if rest.strip() and "post" not in rest else numbers)


def require_compiler() -> None:
    if not shutil.which(os.environ.get("CXX") or "g++"):
        raise Skip("torch.compile needs a C++ compiler: install g++")
