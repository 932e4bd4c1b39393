"""Some tests of the measured repository, as a suite. gate/tests/ chooses them.

Its path is a list of test functions. Beside that lie head's files, and the lent packages.
"""

import os
import sys
from pathlib import Path

from .. import isolation
from .benchmark import Benchmark

LIST, TREE, LENT = "tests.txt", "tree", "lent"


def prepare_root(suite: str) -> None:
    """They run in templates that the built-in suite has prepared."""


def prepare_template(suite: str) -> None:
    folder = Path(suite).parent
    sys.path.append(str(folder / LENT))
    isolation.keep_to_scratch(folder.resolve(), Path(sys.prefix).resolve())
    os.environ |= {"CUDA_VISIBLE_DEVICES": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    from . import held_session

    held_session.hold(folder / TREE, Path(suite).read_text(encoding="utf-8").splitlines())


def find(suite: str, asv_id: str) -> Benchmark:
    from . import held_session

    return held_session.Collected(asv_id)
