"""Submits, lists and cancels Slurm jobs. Each has a whole node, and a name that identifies it."""

import os
import re
import shutil
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError

from ..base import shell
from ..base.errors import BenchError

_RESERVED = (
    *("array", "dependency", "error", "exclusive", "job-name", "nodes", "ntasks"),
    *("ntasks-per-node", "output", "oversubscribe", "wait", "wrap"),
)
_OPTIONS_OF_VARIABLES = {
    "timelimit": "time",
    "array-inx": "array",
    "mem-per-node": "mem",
    "req-switch": "switches",
}
"""The SBATCH_* variables that are named differently from the option that they set."""


class _Executor(submitit.SlurmExecutor):
    """Runs sbatch after `prefix`, which unsets variables. submitit would pass on all of them."""

    prefix: Sequence[str] = ()

    def _make_submission_command(self, submission_file_path: Path) -> list[str]:
        return [*self.prefix, *super()._make_submission_command(submission_file_path)]


class Slurm:
    def __init__(self, words: Sequence[str]) -> None:
        """`words` are sbatch's long options without their dashes, such as time=4:00:00."""
        self._options = dict(map(_option, words))
        # SBATCH_* would override a job's script, and a default for squeue could hide a job.
        hidden = {
            n for n in os.environ if n.startswith(("SQUEUE_", "SCANCEL_")) or self._overrides(n)
        }
        self._without = ["env", *(f"--unset={name}" for name in sorted(hidden))]
        """A prefix for Slurm's commands that unsets those variables."""
        self._variables = os.environ.keys() - hidden
        cluster = self._options.get("clusters") or os.environ.get("SBATCH_CLUSTERS", "")
        if "," in cluster or cluster == "all":
            raise BenchError(f"Name one cluster, not {cluster}: a series is one kind of machine.")
        self._cluster = [f"--clusters={cluster}"] * bool(cluster)

    def _overrides(self, variable: str) -> bool:
        option = variable.removeprefix("SBATCH_").lower().replace("_", "-")
        ours = {*self._options, *_RESERVED, "mem", "overcommit", "open-mode"}
        return variable.startswith("SBATCH_") and _OPTIONS_OF_VARIABLES.get(option, option) in ours

    @property
    def asks_for_gpu(self) -> bool:
        return any("gpu" in k or (k == "gres" and "gpu" in v) for k, v in self._options.items())

    def cluster_name(self) -> str:
        if not shutil.which("sbatch"):
            raise BenchError("sbatch is not on PATH. Use --slurm on a login node of the cluster.")
        config = shell.run(
            "scontrol", *self._cluster, "show", "config", failure="Slurm does not answer."
        ).decode()
        return config.partition("ClusterName")[2].split()[1]

    def submit(self, name: str, work: Callable[[], None], logs: Path, avoid: Sequence[str]) -> None:
        """Submits `work` as a job that runs on none of the nodes in `avoid`."""
        options: dict[str, Any] = dict(self._options)
        if avoid:
            options["exclude"] = ",".join(filter(None, [options.get("exclude"), *avoid]))
        # An exclusive job has all cores, but only mem=0 gives it all memory.
        given = *options, *(name.removeprefix("SBATCH_").lower() for name in self._variables)
        if not any(re.fullmatch("mem([-_]per[-_].pu)?", key) for key in given):
            options["mem"] = 0
        executor = _Executor(logs)
        executor.prefix = self._without
        executor.update_parameters(
            job_name=name,
            exclusive=True,
            # Two jobs of one name would write to one folder.
            dependency="singleton",
            # Without these, the cluster's own defaults apply.
            time=None,
            wckey=None,
            # srun may bind its task to some of the cores.
            use_srun=False,
            stderr_to_stdout=True,
            additional_parameters=options,
        )
        try:
            executor.submit(work)
        except (FailedJobError, FailedSubmissionError) as error:
            raise BenchError(
                f"sbatch refused the job. Check the options of --slurm.\n{str(error).strip()}"
            ) from None

    def queue(self, names: Collection[str]) -> dict[str, str]:
        """The state of those jobs that wait or run, such as "pending (Resources)", by name."""
        # submitit would ask sacct, which needs an accounting database.
        listed = shell.run(
            *self._without,
            *("squeue", "--all", "--noheader", "--format=%j|%T|%R", *self._mine(names)),
            failure="squeue failed.",
        )
        # With --clusters, a line names the cluster first.
        lines = listed.decode(errors="replace").splitlines()
        rows = (line.split("|", 2) for line in lines if "|" in line)
        return {name: _in_words(state, where) for name, state, where in rows}

    def cancel(self, names: Collection[str]) -> None:
        for name in names:
            shell.run(
                *self._without,
                "scancel",
                *self._mine([name]),
                failure=f"Could not cancel the job {name}.",
            )

    def _mine(self, names: Collection[str]) -> list[str]:
        return [*self._cluster, f"--user={os.getuid()}", f"--name={','.join(names)}"]


def _in_words(state: str, where: str) -> str:
    """`where` is a node, or a reason in brackets."""
    detail = "" if where == "(None)" else where if where.startswith("(") else f"on {where}"
    return f"{state.lower()} {detail}".strip()


def _option(word: str) -> tuple[str, str]:
    match = re.fullmatch(r"([a-z][a-z_-]+)=(.+)", word)
    if not match:
        raise BenchError(
            f"--slurm takes sbatch's options as NAME=VALUE, such as time=4:00:00. Got {word!r}. "
            "The range goes before --slurm."
        )
    if (name := match[1].replace("_", "-")) in _RESERVED:
        raise BenchError(
            f"Leave {name} out of --slurm: each job takes one whole node. --nodes sets how many."
        )
    return "clusters" if name == "cluster" else name, match[2]
