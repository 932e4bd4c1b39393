"""benchmarks/support/absent.py: what a commit lacks skips only the cases that use it."""

import subprocess
import sys

import pytest

from benchmarks.support import absent, skips
from benchmarks.support.skips import AbsentAPI
from torchrl_bench.base import paths

LIBRARY = {
    "__init__.py": "",
    "data.py": """
class Here: pass
def faulty():
    import torchrl.data
    torchrl.data.Gone
def __getattr__(name):
    if name == "Lazy": faulty()
    raise AttributeError(name)
""",
    "lacks_a_name.py": "from torchrl.data import Gone",
    "lacks_a_module.py": "import torchrl.gone",
    "lacks_a_package.py": "import no_such_package",
}
EVERY_MODULE = """
import sys, types
from asv_runner.discovery import disc_benchmarks
from list_cases import StandInFinder
sys.modules["torchrl"] = types.ModuleType("torchrl")
sys.meta_path.insert(0, StandInFinder("benchmarks", ["torch", "tensordict"]))
sys.meta_path.append(StandInFinder("benchmarks", ["numpy", "gymnasium"]))
assert len(list(disc_benchmarks(sys.argv[1]))) > 100
"""


@pytest.fixture
def in_suite(tmp_path, monkeypatch):
    """Runs code as a module of the suite would, and treats its errors as a set-up does."""
    (tmp_path / "torchrl").mkdir()
    for name, text in LIBRARY.items():
        (tmp_path / "torchrl" / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    scope = {"__name__": "benchmarks.example", "absent": absent}

    def run(code):
        try:
            exec(code, scope)
        except Exception as error:
            absent.skip_for(error)
            raise
        return scope

    yield run
    for name in [name for name in sys.modules if name.partition(".")[0] == "torchrl"]:
        del sys.modules[name]


def test_the_whole_suite_imports_with_a_torchrl_that_has_no_names():
    command = [sys.executable, "-c", EVERY_MODULE, str(paths.SUITE)]
    places = f"{paths.PROJECT}:{paths.STANDALONE}"
    done = subprocess.run(command, env={"PYTHONPATH": places}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("use", "name"),
    [
        ("TABLE['gone']()", "torchrl.data.Gone"),
        ("Derived()", "torchrl.data.Gone"),
        ("Gone.MEMBER", "torchrl.data.Gone"),
        ("absent.require(Gone)", "torchrl.data.Gone"),
        ("gone.Name", "torchrl.gone"),
        ("Name()", "torchrl.gone"),
        ("data.Gone", "torchrl.data.Gone"),
        ("from torchrl.data import Other", "torchrl.data.Other"),
        ("import torchrl.other.deeper", "torchrl.other"),
        ("try: Gone()\nexcept Exception: raise RuntimeError('wrapped')", "torchrl.data.Gone"),
    ],
)
def test_a_missing_name_skips_where_it_is_used(in_suite, use, name):
    scope = in_suite(
        "with absent.tolerated():\n"
        "    from torchrl import data, gone\n"
        "    from torchrl.data import Gone, Here\n"
        "    from torchrl.gone import Name\n"
        "TABLE = {'gone': Gone, 'here': Here}\n"
        "class Derived(Gone): pass\n"
    )
    assert scope["data"] is sys.modules["torchrl.data"] and scope["Here"] is scope["data"].Here
    with pytest.raises(AbsentAPI, match=f"^{name} is not in this commit$"):
        in_suite(use)


@pytest.mark.parametrize(
    "code",
    [
        "with absent.tolerated(): from torchrl import lacks_a_name",
        "with absent.tolerated(): from torchrl import lacks_a_module",
        "with absent.tolerated(): from torchrl.lacks_a_module import Name",
        "with absent.tolerated(): from torchrl import lacks_a_package",
        "with absent.tolerated(): from torchrl.data import Lazy",
        "with absent.tolerated(): from no_such_package import Name",
        "from torchrl import data; data.faulty()",
        "from torchrl import data; data.Lazy",
        "from torchrl import data; data.Here().gone",
        "import sys; sys.gone",
    ],
)
def test_any_other_missing_name_is_a_failure(in_suite, code):
    with pytest.raises((ImportError, AttributeError)):
        in_suite(code)


def test_an_argument_that_a_class_lacks_skips_the_case():
    class Pool:
        def __init__(self, backend): ...

    skips.require_arguments(Pool, ["backend"])
    with pytest.raises(AbsentAPI, match="The argument exchange of Pool is not in this commit"):
        skips.require_arguments(Pool, ["backend", "exchange"])
