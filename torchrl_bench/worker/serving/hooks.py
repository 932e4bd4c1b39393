"""Has each Python that this process starts run a hook of ours first."""

import os
import tempfile
from pathlib import Path
from types import ModuleType

_OTHER_SITECUSTOMIZE = """
import importlib.machinery, importlib.util, os, sys
sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
if _hidden := importlib.machinery.PathFinder.find_spec("sitecustomize", sys.path):
    _hidden.loader.exec_module(importlib.util.module_from_spec(_hidden))
"""


def start_in_children(module: ModuleType, statement: str) -> None:
    """Installs a copy of `module`, followed by `statement`, as the children's `sitecustomize`.

    The module must import nothing of the tool.
    """
    folder, source = tempfile.mkdtemp(), Path(module.__file__ or "").read_text(encoding="utf-8")
    text = f"{source}{_OTHER_SITECUSTOMIZE}{statement}\n"
    Path(folder, "sitecustomize.py").write_text(text, encoding="utf-8")
    os.environ["PYTHONPATH"] = os.pathsep.join([folder, os.environ["PYTHONPATH"]])
