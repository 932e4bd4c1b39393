"""The shared virtual environment: torch and the simulators, installed once and never changed."""

import json
import logging
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..base import paths, pins, shell, store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Runtime:
    path: Path

    @property
    def python(self) -> Path:
        return self.path / "bin" / "python"

    @cached_property
    def _facts(self) -> dict[str, dict[str, str]]:
        return dict(json.loads((self.path / "facts.json").read_text()))

    @property
    def installed(self) -> dict[str, str]:
        """Version by canonical package name."""
        return self._facts["installed"]

    @property
    def markers(self) -> dict[str, str]:
        return self._facts["markers"]

    @property
    def torch(self) -> dict[str, str]:
        """The `version`, `revision` and `cuda` version (empty for a CPU build) of torch."""
        return self._facts["torch"]

    @cached_property
    def gpu(self) -> str:
        """Its model, or nothing if torch sees none."""
        if not self.torch["cuda"]:
            return ""
        probe = (
            "from torch import cuda; print(cuda.get_device_name() if cuda.is_available() else '')"
        )
        answer = shell.run(self.python, "-P", "-c", probe, failure="torch does not import.")
        return answer.decode().splitlines()[-1]

    @property
    def has_gpu(self) -> bool:
        return bool(self.gpu)

    def variables(self) -> dict[str, str]:
        return {"PATH": os.pathsep.join([str(self.python.parent), os.environ.get("PATH", "")])}


def pip_requirement(name: str, version: str) -> str:
    """A matrix entry as pip wants it."""
    name = name.removeprefix("pip+")
    return f"{name}=={version}" if re.match(r"\d", version) else f"{name} {version}".strip()


def _wanted(matrix: Mapping[str, str]) -> list[str]:
    return [*sorted(pip_requirement(*entry) for entry in matrix.items()), *pins.ENVIRONMENT]


def _name(python: str, matrix: Mapping[str, str]) -> str:
    probe = "import sys; print(sys.version, sys.base_prefix)"
    interpreter = shell.run(python, "-P", "-c", probe, failure=f"{python} does not start.").decode()
    return store.key(interpreter, _wanted(matrix))


def is_installed(python: str, matrix: Mapping[str, str]) -> bool:
    return paths.cache("runtimes", _name(python, matrix)).is_dir()


def ensure(python: str, matrix: Mapping[str, str]) -> Runtime:
    """`python` is the interpreter's path, and `matrix` maps packages to versions."""
    wanted = _wanted(matrix)

    def create(path: Path) -> None:
        log.info("Installing %s (once; a few minutes)", ", ".join(wanted))
        own_python = Runtime(path).python
        shell.run(
            *(sys.executable, "-P", "-m", "virtualenv", "--no-periodic-update", "-p", python),
            path,
            failure="virtualenv could not create the environment.",
        )
        shell.run(
            own_python,
            *("-P", "-m", "pip", "install", "--quiet", *wanted),
            env={"PIP_USER": "false"},
            failure="pip could not install the environment. Check the versions in the matrix of "
            "asv.conf.json, and TORCHRL_BENCH_TORCH if it is set.",
        )
        shell.run(
            *(own_python, "-P", paths.WORKER / "describe_runtime.py", path / "facts.json"),
            failure="torch does not import in the new environment. Check the matrix.",
        )

    return Runtime(store.folder("runtimes", _name(python, matrix), create))
