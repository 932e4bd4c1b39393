"""A toy torch, tensordict and TorchRL, on which the whole tool runs in a second or two.

The tool is not told: it installs them from a package index in a folder, into a cache of their
own. Only the list of releases in pins.toml differs from what a user has.
"""

import hashlib
import os
import re
import shutil
import sys
from dataclasses import dataclass
from importlib import util
from pathlib import Path

import pytest
from fake_packages import Index, torch_files
from packaging.requirements import Requirement

from torchrl_bench.base import pins, settings
from torchrl_bench.project import Project
from torchrl_bench.repo import releases

TORCH = """
    import contextlib, sys, types
    import numpy
    from .version import __version__

    def _module(name, **members):
        module = sys.modules[f"torch.{name}"] = types.ModuleType(f"torch.{name}")
        vars(module).update(members)
        return module

    class Tensor: pass
    dtype = device = Tensor
    def manual_seed(seed): pass
    def compile(function): return function

    nn = _module("nn", Parameter=Tensor)
    compiler = _module("compiler", set_stance=contextlib.nullcontext)
    compiler.is_compiling, compiler.is_dynamo_compiling = lambda: False, lambda: False
    cuda = _module("cuda", is_available=bool, is_initialized=bool, empty_cache=bool)
    _module("autograd", DeviceType=None, set_multithreading_enabled=bool)
    _module("profiler", ProfilerActivity=None, profile=None, record_function=None)
    _module("utils")
    _module("utils._pytree", tree_leaves=None)
    _module("utils._python_dispatch", TorchDispatchMode=contextlib.nullcontext)
"""
"""What the worker touches. It has no operators, so their profile is always empty."""

TORCHRL = {
    "torchrl/__init__.py": "import tensordict, torch\n",
    "torchrl/_utils.py": "",
    "torchrl/_extension.py": "",
    "torchrl/envs/__init__.py": "from . import utils\n",
    "torchrl/envs/utils.py": "def step_mdp(size): return sum(range(size))\n",
}
TENSORDICT = {
    "0.10.0": "tensordict>=0.10.0,<0.11.0",
    "0.14.0": "tensordict>=0.14.0,<0.15.0",
    "0.14.1": "tensordict>=0.14.0,<0.15.0",
    "0.15.0": "tensordict>=0.15.0,<0.16.0",
}
"""The toy's releases, and what each requires."""
SUITE = {
    "envs.py": """
from torchrl.envs import utils

class StepMDP:
    param_names = ["keys", "action", "done", "reward", "other"]
    params = [
        ["flat", "nested"], ["keep_action", "drop_action"], ["keep_done"], ["drop_reward"],
        ["keep_other"],
    ]
    quick = [{"action": "drop_action"}]
    def time_step_mdp(self, *_): utils.step_mdp(1000)
""",
    "losses.py": """
class DQN:
    param_names = ["passes", "device"]
    params = [["forward", "backward"], ["cpu", "cuda"]]
    quick = [{"passes": "forward"}]
    def time_eager(self, *_): sum(range(1000))
""",
    "replay.py": """
class Sample:
    param_names = ["storage", "sampler", "device"]
    params = [["tensor"], ["prioritized"], ["cpu"]]
    def time_sample(self, *_): sum(range(1000))
    def peakmem_sample(self, *_): pass

class Pong:
    gate = []
    def time_it(self): pass
""",
}
"""A few cases with the real suite's names, in each of the profiles."""
# The worker really uses these, so the toy environment borrows them from the tests' own.
BORROWED = ("numpy", "asv_runner", "packaging", "importlib_metadata", "zipp")


@dataclass(frozen=True)
class Toy:
    folder: Path

    @property
    def variables(self):
        return {
            "TORCHRL_BENCH_CACHE": str(self.folder / "cache"),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": (self.folder / "index").as_uri(),
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            **dict.fromkeys(["PIP_FIND_LINKS", "PIP_EXTRA_INDEX_URL", "PIP_CONSTRAINT"], ""),
            "PIP_NO_INDEX": "0",
        }

    @property
    def releases(self):
        def toy(release):
            wheel = f"torchrl-{release.version}-py3-none-any.whl"
            content = (self.folder / "index" / "torchrl" / wheel).read_bytes()
            return pins.Release(wheel, release.uploaded, hashlib.sha256(content).hexdigest())

        return [
            toy(release) for release in pins.load()["releases"] if release.version in TENSORDICT
        ]

    def enter(self, monkeypatch):
        """Points the test's own process at the toy."""
        for name, value in self.variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setitem(vars(pins), "RELEASES", self.releases)

    def pins_text(self):
        rows = (f'["{r.wheel}", {r.uploaded.isoformat()}, "{r.sha256}"]' for r in self.releases)
        listed = f"releases = [{', '.join(rows)}]"
        return re.sub(r"(?ms)^releases = \[.*?^\]", listed, pins.FILE.read_text())

    def create(self):
        """Fills the index, then installs from it, so that no test sees a first run's messages."""
        shutil.rmtree(self.folder, ignore_errors=True)
        index, borrowed = Index(self.folder / "index"), self.folder / "borrowed"
        borrowed.mkdir()
        for spec in filter(None, map(util.find_spec, BORROWED)):
            (borrowed / spec.name).symlink_to(Path(spec.origin).parent)
        for version in pins.PACKAGES["tensordict"]:
            index.add("tensordict", version)
        for version, tensordict in TENSORDICT.items():
            files = TORCHRL | {"torchrl/version.py": f"__version__ = {version!r}\n"}
            index.add("torchrl", version, files, ["torch>=2.1.0", tensordict])
        with pytest.MonkeyPatch.context() as monkeypatch:
            self.enter(monkeypatch)
            environment = Project.open(settings.current()).environment
            wanted = dict(environment.recipe.matrix)
            for requirement in map(Requirement, pins.ENVIRONMENT):
                wanted[requirement.name] = next(iter(requirement.specifier)).version
            version = wanted.pop("torch")
            files = torch_files(version, source=TORCH) | {"borrowed.pth": f"{borrowed}\n"}
            index.add("torch", version, files)
            for name, version in wanted.items():
                name = name.replace("-", "_")
                index.add(name, version, {f"{name}.txt": "Only its version is real.\n"})
            repo = releases.repository()
            for tag in "v0.14.1", "v0.15.0":
                environment.builder(repo).build(repo.commit(tag))
        (self.folder / "complete").touch()


def fingerprint():
    """Changes with whatever `Toy.create` puts into the index."""
    matrix = Project.open(settings.current()).conf.matrix
    files = (Path(__file__), Path(__file__).with_name("fake_packages.py"), pins.FILE)
    parts = [sys.prefix, sys.version, matrix, *(file.read_text() for file in files)]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
