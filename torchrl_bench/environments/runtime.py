"""A runtime: the Python, torch and simulators that every commit is measured on.

managed.py installs one in the cache, existing.py adopts one of the user's, and layered.py replaces
packages of either.
"""

import json
import os
import platform
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from ..base import paths, shell
from ..base.errors import BuildError
from . import gpu
from .offline import Prepared

Facts = dict[str, dict[str, str]]
"""The output of worker/standalone/describe_runtime.py."""
Variables = tuple[tuple[str, str], ...]
TORCHRL_PACKAGES = {"torchrl", "torchrl-nightly"}

_AFFECTS_SPEED = re.compile(
    r"(OMP|GOMP|KMP|MKL|OPENBLAS|ONEDNN|DNNL|ATEN|TORCH|PYTORCH|TORCHDYNAMO|TORCHINDUCTOR|TRITON"
    r"|CUDA|CUBLAS|CUDNN|MALLOC|TD|TENSORDICT|TORCHRL(?!_BENCH_|_REPO$))_.*"
    r"|LD_PRELOAD|GLIBC_TUNABLES|NVIDIA_TF32_OVERRIDE"
    r"|PYTHON(MALLOC|OPTIMIZE|DEVMODE|TRACEMALLOC|_GIL|_JIT)"
)
_SECRET = re.compile(
    r"TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|KEY|COOKIE|WEBHOOK|DSN|_(PASS|PWD|PAT)$", re.IGNORECASE
)
_URL = re.compile(r"://(?:\S*@)?([^/?#\s]*)\S*")
"""Only a URL's host is recorded, because its user name, path and query may hold tokens."""


@dataclass(frozen=True)
class Runtime:
    path: Path
    """Its folder in the cache. The folder's name identifies the runtime."""
    prepared: Prepared | None = None
    """Where packages come from, if not from the index."""
    build_variables: Variables = field(default=(), kw_only=True)
    """The config's matrix.env. pip and the compiler get them, so cached builds depend on them."""

    @property
    def python(self) -> Path:
        return self.path / "bin" / "python"

    @property
    def is_existing(self) -> bool:
        """Whether it is an environment of the user's, or a layer over one."""
        return False

    @property
    def replaced(self) -> dict[str, str]:
        """The version, by name, of each package that the user asked for in place of the usual."""
        return {}

    @cached_property
    def facts(self) -> Facts:
        return dict(json.loads((self.path / "facts.json").read_text()))

    @property
    def installed(self) -> dict[str, str]:
        """Version by canonical package name."""
        return self.facts["installed"]

    @property
    def installed_tensordict(self) -> str | None:
        """The version of tensordict in an existing environment, if it has one."""
        installed = self.installed if self.is_existing else {}
        return installed.get("tensordict") or installed.get("tensordict-nightly")

    @property
    def markers(self) -> dict[str, str]:
        return self.facts["markers"]

    @property
    def torch(self) -> dict[str, str]:
        """The `version`, `revision` and `cuda` version (empty for a CPU build) of torch."""
        return self.facts["torch"]

    @property
    def abi(self) -> str:
        """A tag shared by interpreters that load the same binaries: "3.11", "3.14t-aarch64"."""
        version = self.markers["python_version"] + self.facts.get("python", {}).get("abiflags", "")
        machine = self.markers.get("platform_machine", "x86_64")
        return version if machine == "x86_64" else f"{version}-{machine}"

    @cached_property
    def gpu(self) -> str:
        """The GPU's model, or "" if torch sees none. Raises if torch cannot use the GPU."""

        def probe(*arguments: str) -> str:
            command = shell.python_script(self.python, paths.STANDALONE / "describe_gpu.py")
            failure = "torch crashed while it looked for a GPU."
            output = shell.run(*command, *arguments, env=self.variables(), failure=failure)
            return output.decode().splitlines()[-1]

        return gpu.usable_model(self.torch["cuda"], probe)

    @property
    def has_gpu(self) -> bool:
        return bool(self.gpu)

    def variables(self) -> dict[str, str]:
        """The environment variables that each of its processes needs."""
        search_path = os.pathsep.join([str(self.python.parent), os.environ.get("PATH", "")])
        prepared = self.prepared.variables if self.prepared else {}
        return {"PATH": search_path, **dict(self.build_variables), **prepared}

    def pip(self) -> list[str | Path]:
        """The command of a pip that chooses packages for this runtime."""
        return shell.python_module(self.python, "pip")

    def compile_bytecode(self, folder: Path, *options: str) -> None:
        """Compiles on all cores. Syntax errors are ignored here, since importing reports them."""
        # In a container, compileall would count the cores of the whole node.
        cores = len(os.sched_getaffinity(0))
        with suppress(BuildError):
            command = (self.python, "-m", "compileall", "-q", f"-j{cores}")
            # The result is cached, so it must not depend on the shell.
            env = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONOPTIMIZE": ""}
            shell.run(*command, *options, folder, cwd=folder, env=env, failure="", error=BuildError)

    def describe(self) -> dict[str, str]:
        """`python`, `cpu`, `gpu`, `driver`, and as `$NAME` each variable that affects speed."""
        described = {"python": self.markers["python_full_version"], "cpu": _cpu()}
        if self.gpu:
            described["gpu"] = self.gpu
            described |= {"driver": cards[0].driver} if (cards := gpu.cards()) else {}
        for name, value in sorted(os.environ.items()):
            if _AFFECTS_SPEED.fullmatch(name) and not _SECRET.search(name):
                described[f"${name}"] = shell.printable(_URL.sub(r"://\1", value))
        return described


@cache
def _cpu() -> str:
    """The processor's model. Linux gives none for most ARM processors."""
    # Imported late: process/head_start.py needs this module before it can start importing torch.
    from asv import util

    return str(util.get_cpu_info() or platform.machine())


def survey(python: Path | str, variables: dict[str, str], failure: str) -> Facts:
    command = shell.python_script(python, paths.STANDALONE / "describe_runtime.py")
    output = shell.run(*command, env=variables | {"PYTHONDONTWRITEBYTECODE": "1"}, failure=failure)
    # Only the last line is JSON: a sitecustomize may print before it.
    return dict(json.loads(output.splitlines()[-1]))


def check_torch(runtime: Runtime, failure: str) -> None:
    command = shell.python_code(runtime.python, "import torch")
    shell.run(*command, env=runtime.variables(), failure=failure)
