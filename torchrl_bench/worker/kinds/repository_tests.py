"""Some tests of the measured repository, as a suite. gate/repository_tests/ chooses them.

The suite's path is a file with the time limit of an import, and then one test function a line.
Head's files and the lent packages are in folders beside it.
"""

import multiprocessing
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from asv_runner._aux import SpecificImporter

from .. import isolation
from .benchmark import Benchmark
from .borrowing import borrow

LIST, TREE, LENT = "tests.txt", "tree", "lent"


def write(suite: Path, seconds_for_a_file: float, functions: Sequence[str]) -> None:
    suite.write_text("\n".join([str(seconds_for_a_file), *functions]), encoding="utf-8")


def prepare_root(suite: str) -> None:
    """Does nothing: the tests run in templates that the built-in suite has prepared."""


def prepare_template(suite: str) -> None:
    _enter(folder := Path(suite).parent)
    from . import held_session

    seconds, *functions = Path(suite).read_text(encoding="utf-8").splitlines()
    held_session.hold(folder / TREE, functions, float(seconds))


def import_file(suite: str, file: str) -> None:
    """Imports one test file and its conftest.py files, with no time limit. Raises if that fails."""
    _enter(folder := Path(suite).parent)
    from . import held_session

    held_session.import_file(folder / TREE, file)


def _enter(folder: Path) -> None:
    borrow(str(folder / LENT))
    isolation.keep_to_scratch()
    os.environ |= {"CUDA_VISIBLE_DEVICES": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    _fork_all_workers()
    _forget_built_in_suite()


def _forget_built_in_suite() -> None:
    """Unloads the built-in suite, since the repository has a package named `benchmarks` too."""
    sys.meta_path[:] = [one for one in sys.meta_path if not isinstance(one, SpecificImporter)]
    for name in [name for name in sys.modules if name.partition(".")[0] == "benchmarks"]:
        del sys.modules[name]


def _fork_all_workers() -> None:
    """A spawned worker imports torch, which would be nearly all of its test's time."""
    contexts = vars(multiprocessing.context)["_concrete_contexts"]
    contexts |= dict.fromkeys(contexts, contexts["fork"])
    multiprocessing.set_start_method("fork", force=True)


def find(suite: str, asv_id: str) -> Benchmark:
    from . import held_session

    return held_session.Collected(asv_id)
