"""Whole programs."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import tensordict
import torchrl

from .support import figures, importing, skips
from .support.devices import DEVICES
from .support.training import Program
from .support.workload import Call, Workload


class Training(Workload):
    """One iteration: collect, estimate and optimise."""

    version = "1"
    param_names = ["algorithm", "device"]
    params = [["ppo", "sac", "dqn"], DEVICES]
    # Each episode of CartPole that happens to end adds some.
    without_sync_count = [{"algorithm": "dqn"}]

    def build(self, algorithm: str) -> Call:
        self.program = Program(algorithm, self.device, self.cleanup)
        return self.program.iterate

    def time_iteration(self, *_: Any) -> None:
        self.call()


class Import:
    """Time of importing TorchRL in a new interpreter that has imported torch.

    For its pairs, torchrl-bench times the import of `imported` in forks of such an interpreter.
    """

    version = "1"
    param_names = ["modules"]
    params = [["torchrl", "training"]]
    gate = [{"modules": "training"}]
    timeout = 60

    def imported(self, modules: str) -> list[str]:
        """The modules' names. torchrl-bench also imports them by itself."""
        training = ("envs", "data", "modules", "objectives", "collectors")
        return [f"torchrl.{name}" for name in training] if modules == "training" else ["torchrl"]

    def setup(self, modules: str) -> None:
        for name in self.imported(modules):
            if not find_spec(name):
                raise skips.missing(name)

    @figures.sampled("seconds")
    def track_import_time(self, modules: str) -> float:
        places = [f"{p.__name__}={Path(p.__file__).parents[1]}" for p in (torchrl, tensordict)]
        command = [sys.executable, importing.__file__, *places, *self.imported(modules)]
        return float(subprocess.check_output(command).split()[-1])
