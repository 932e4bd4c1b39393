"""Makes a build the only source of its packages, whatever else the environment has installed.

A build for an existing environment holds a copy as `sitecustomize.py`. With the build on
PYTHONPATH, that does the same in spawned workers and subprocesses.
"""

import os
import sys
from importlib import machinery, util
from pathlib import Path
from typing import Any

_STANDARD = (machinery.BuiltinImporter, machinery.FrozenImporter, machinery.PathFinder)


def activate(folder: str) -> None:
    # Ahead of .pth files, which may have put their folders before PYTHONPATH.
    sys.path.insert(0, folder)
    inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, dict.fromkeys([folder, *inherited])))
    # TorchRL's repository has a `benchmarks` too, which an editable install exposes.
    owned = {"benchmarks", *(file.parent.name for file in Path(folder).glob("*/__init__.py"))}
    for finder in sys.meta_path:
        ours = type(finder).__module__.startswith("asv_runner")
        if finder not in _STANDARD and not ours and hasattr(finder, "find_spec"):
            _exclude(finder, owned)


def _exclude(finder: Any, packages: set[str]) -> None:
    """Hides packages from an editable install's finder, which would add missing submodules."""
    original = finder.find_spec

    def find_spec(name: str, *arguments: Any, **options: Any) -> Any:
        return None if name.partition(".")[0] in packages else original(name, *arguments, **options)

    finder.find_spec = find_spec


def _run_hidden_sitecustomize(folder: str) -> None:
    spec = machinery.PathFinder.find_spec("sitecustomize", [p for p in sys.path if p != folder])
    if spec and spec.loader:
        spec.loader.exec_module(util.module_from_spec(spec))


if __name__ == "sitecustomize":
    _run_hidden_sitecustomize(str(Path(__file__).parent))
    activate(str(Path(__file__).parent))
