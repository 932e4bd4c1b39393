"""Runs first in each Python that a user's code starts.

It pins the build: the script's folder or `sys.path` may hold a TorchRL clone that comes first.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

BUILD, PYTHON = "PINNED_TORCHRL_BUILD", "PINNED_TORCHRL_PYTHON"


class _Pinned:
    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        pinned = name in ("torchrl", "tensordict")
        return PathFinder.find_spec(name, [os.environ[BUILD]]) if pinned else None


if __name__ == "sitecustomize" and BUILD in os.environ:
    if os.path.basename(os.environ[PYTHON]) == os.path.basename(sys.executable):  # noqa: PTH119
        sys.executable = os.environ[PYTHON]
    sys.meta_path.insert(0, _Pinned)
    position = sys.path.index(os.path.dirname(__file__))  # noqa: PTH120
    del sys.path[position]
    if (hidden := PathFinder.find_spec(__name__, sys.path[position:])) and hidden.loader:
        from importlib.util import module_from_spec

        hidden.loader.exec_module(module_from_spec(hidden))
