"""Runs asv's cases through our launcher, which checks the import and cleans up after each."""

import logging
import os
import re
from contextlib import ExitStack
from pathlib import Path

from asv import runner, util

from ..process import launcher
from ..process.processes import ProcessFailure, ProcessTimeout
from ..suite import catalog
from ..worker.running import asv_case
from .asv_environments import SharedTorch

log = logging.getLogger(__name__)


class Spawner(runner.Spawner):
    def __init__(self, env: SharedTorch, benchmark_dir: str) -> None:
        super().__init__(env, benchmark_dir)
        self._suite = Path(benchmark_dir).resolve()
        self._cases = {case.asv_id: case for case in catalog.load(self._suite)}
        self._stack = ExitStack()
        self._skips: dict[str, str] = {}

    def preimport(self) -> tuple[bool, str]:
        try:
            self._launcher = self._stack.enter_context(
                launcher.launch(self.env.build, self._suite, self.env.env_vars)
            )
        except ProcessFailure as failure:
            log.error("This commit does not import:\n%s", failure)
            return False, ""
        return True, ""

    def run(
        self,
        name: str,
        params_str: str,
        profile_path: str,
        result_file_name: str,
        timeout: float,
        cwd: str,
    ) -> tuple[str, int]:
        case = self._cases[name]
        arguments = (str(self._suite), name, params_str, profile_path, result_file_name)
        try:
            with self._launcher.worker(case.cuda) as worker:
                worker.call(os.chdir, cwd)
                worker.call(asv_case.run, case.measure == "time", *arguments, timeout=timeout)
                output = worker.output()
        except ProcessTimeout:
            return "", util.TIMEOUT_RETCODE
        except ProcessFailure as failure:
            return str(failure), 1
        if skipped := re.search(r"^asv: skipped: \w+\((.*)\)", output, re.MULTILINE):
            self._skips[case.name] = skipped[1].strip("'\"")
        return output, 0

    def close(self) -> None:
        self._stack.close()
        for name, reason in self._skips.items():
            log.warning("Skipped %s: %s", name, reason)
