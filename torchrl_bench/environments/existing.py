"""An environment of the user's: conda, a container, a nightly or a source build of torch.

The tool never writes to it. If it lacks a package that the benchmarks need, the tool lends its own.
"""

import os
import shutil
import sys
from dataclasses import dataclass, field
from importlib import metadata, util
from pathlib import Path

from packaging.version import Version

from ..base import pins, shell, store
from ..base.errors import BenchError
from . import runtime
from .offline import Prepared
from .runtime import Facts, Runtime

OLDEST_PYTHON = "3.10"
# The modules of each distribution that can be lent. asv_runner is always lent, because other
# versions time differently.
_LENDABLE = {
    "asv-runner": ["asv_runner"],
    "packaging": ["packaging"],
    "setuptools": ["setuptools", "_distutils_hack"],
}


@dataclass(frozen=True)
class ExistingRuntime(Runtime):
    """The user's environment as a runtime. `path` holds only the packages that the tool lends."""

    interpreter: Path = Path()
    surveyed: Facts = field(default_factory=dict, compare=False)
    identity: str = ""
    """A key that changes with any package that is measured, and with no other."""

    @property
    def python(self) -> Path:
        return self.interpreter

    @property
    def is_existing(self) -> bool:
        return True

    @property
    def facts(self) -> Facts:
        return self.surveyed

    def variables(self) -> dict[str, str]:
        variables = super().variables()
        return variables | {
            "PATH": os.pathsep.join([variables["PATH"], str(self.path / "bin")]),
            "PYTHONPATH": os.pathsep.join([str(self.path), *_inherited_path()]),
            "PYTHONDONTWRITEBYTECODE": "1",
        }

    def pip(self) -> list[str | Path]:
        return [*shell.python_module(sys.executable, "pip"), "--python", self.python]


def _inherited_path() -> list[str]:
    """The entries of PYTHONPATH, through which a cluster's modules may provide torch."""
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return [str(Path(entry).absolute()) for entry in entries if entry]


def find(name: str, option: str = "--python or TORCHRL_BENCH_PYTHON") -> Path:
    """The interpreter that `name` means: a path, an environment's folder, a command or "same"."""
    path = os.path.expanduser(sys.executable if name == "same" else name)  # noqa: PTH111
    found = shutil.which(path) or shutil.which(os.path.join(path, "bin", "python"))  # noqa: PTH118
    if not found:
        raise BenchError(
            f"{name} is not a Python interpreter. Give {option} a path such as .venv/bin/python."
        )
    # Links are not resolved: a virtual environment's python links to one without its packages.
    return Path(found).absolute()


def adopt(python: Path, prepared: Prepared | None = None) -> ExistingRuntime:
    """The runtime of that interpreter. It is inspected each time, so that an upgrade is seen."""
    variables = {"PYTHONPATH": os.pathsep.join(_inherited_path())}
    python = _behind_launcher(python, variables)
    facts = runtime.survey(python, variables, f"{python} could not list its packages.")
    installed = facts["installed"]
    if not facts["torch"]:
        raise BenchError(
            f"{python} has no torch. Install one there, or name another environment with --python. "
            "Without that option, torchrl-bench installs its own."
        )
    installed["torch"] = facts["torch"]["version"]
    lent = {n: metadata.version(n) for n in _LENDABLE if n == "asv-runner" or n not in installed}
    installed |= lent
    measured = ("numpy", "tensordict-nightly", *pins.PACKAGES, *pins.OPTIONAL)
    identity = store.key(
        [facts["torch"], facts["tensordict"], facts["markers"], facts["python"]["abiflags"]],
        {name: installed.get(name) for name in measured},
    )

    def adopted(folder: Path) -> ExistingRuntime:
        return ExistingRuntime(folder, prepared, python, facts, identity)

    def fill(folder: Path) -> None:
        _lend([package for name in lent for package in _LENDABLE[name]], folder)
        runtime.check_torch(adopted(folder), f"torch does not import in {python}.")

    name = store.key(identity, str(python), facts["python"], lent)
    return adopted(store.folder("existing", name, fill))


def _behind_launcher(python: Path, variables: dict[str, str]) -> Path:
    """The real interpreter behind a launcher such as pyenv's, whose choice varies by folder."""
    code = "import sys; print('\\n%d.%d %s' % (sys.version_info[:2] + (sys.executable,)))"
    failure = f"{python} does not start as a Python interpreter."
    env = variables | {"PYTHONDONTWRITEBYTECODE": "1"}
    lines = shell.run(python, "-c", code, env=env, failure=failure).splitlines() or [b""]
    version, _, executable = os.fsdecode(lines[-1]).partition(" ")
    if not (version.replace(".", "").isdigit() and Path(executable).is_file()):
        raise BenchError(failure)
    if Version(version) < Version(OLDEST_PYTHON):
        raise BenchError(f"{python} is Python {version}. Choose one of {OLDEST_PYTHON} or later.")
    return Path(executable)


def _lend(packages: list[str], folder: Path) -> None:
    import ninja

    for package in packages:
        spec = util.find_spec(package)
        assert spec and spec.origin
        shutil.copytree(Path(spec.origin).parent, folder / package)
    (folder / "bin").mkdir()
    if program := shutil.which("ninja", path=ninja.BIN_DIR):
        shutil.copy(program, folder / "bin")
