"""Follows jobs on a cluster until each has ended, and submits lost ones again.

The only state is Slurm's queue and a file that each job writes as it ends, so a later command can
take over from one that was killed.
"""

import functools
import json
import logging
import os
import platform
import signal
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..base import schema, shell, store
from ..base.errors import BenchError, explain
from ..base.progress import Progress
from ..process.processes import ProcessFailure
from .slurm import Slurm

log = logging.getLogger(__name__)

_MOST_LOSSES = 3
"""Only consecutive losses that stored nothing count, so an advancing job survives time limits."""
_MOST_UNFIT_NODES = 20
_LONGEST_PAUSE = 30
"""Seconds between two looks at the queue."""
_NFS_DELAY = 60
"""For so many seconds, by default, an NFS client may believe that a new file does not exist."""


class UnfitNode(BenchError):
    """The job needs another kind of node."""


@dataclass(frozen=True)
class Ending:
    failures: int = 0
    """The cases and commits that failed, in a job that did its work."""
    error: str = ""
    """Why the job could not do its work."""
    unfit_node: str = ""


@dataclass
class Job:
    title: str
    work: Callable[[], int]
    """Runs on the node, and returns the number of failures. It must resume where it stopped."""
    folder: Path
    """Holds the job's logs and the results that it stores."""
    commits: Sequence[str] = ()
    """The commits that the job measures."""
    _losses: int = field(default=0, init=False)
    _stored_bytes: int = field(default=0, init=False)
    _missed_since: float = field(default=0, init=False)
    _shown: str = field(default="", init=False)

    @property
    def name(self) -> str:
        return f"torchrl-bench-{store.key(str(self.folder))[:8]}-{self.folder.name}"

    @property
    def ending_file(self) -> Path:
        return self.folder / "ending.json"

    @property
    def logs(self) -> Path:
        return self.folder / "logs"

    def log_files(self) -> list[Path]:
        return list(self.logs.glob("*.out"))

    def ending(self) -> Ending | None:
        # Listing the folder makes an NFS client ask the server again.
        exists = self.ending_file in self.folder.glob("*.json")
        return schema.read_json(self.ending_file, Ending, "Remove it.") if exists else None

    def may_yet_end(self) -> bool:
        """Whether NFS may still be hiding the ending file of a job that has left the queue."""
        self._missed_since = self._missed_since or time.monotonic()
        if _is_remote(self.folder) and time.monotonic() < self._missed_since + _NFS_DELAY:
            return True
        self._missed_since = 0
        return False

    def describe(self, state: str) -> str | None:
        """A line of progress, unless it is the same as the last one."""
        begun = {file.name[:8] for file in self._results()} & {c[:8] for c in self.commits}
        line = f"{self.title}: {state}"
        line += f", has results for {len(begun)} of {len(self.commits)} commits" * bool(begun)
        previous, self._shown = self._shown, line
        return line if line != previous else None

    def count_loss(self) -> int:
        """Returns how many times in a row the job was lost without having stored anything."""
        size = sum(file.stat().st_size for file in self._results())
        before, self._stored_bytes = self._stored_bytes, size
        self._losses = self._losses + 1 if self._stored_bytes == before else 0
        return self._losses

    def _results(self) -> list[Path]:
        return list(self.folder.glob("????????-*.json"))


@dataclass
class Follower:
    slurm: Slurm
    progress: Progress = field(default_factory=Progress)
    _unfit_nodes: list[str] = field(default_factory=list)

    def finish(self, jobs: Sequence[Job]) -> list[Ending]:
        """Submits the jobs that are neither done nor queued, and waits. Ctrl-C cancels them all."""
        started, endings = time.monotonic(), dict[str, Ending]()
        submitted = set[str]()
        try:
            queue: dict[str, str] | None = self.slurm.queue([job.name for job in jobs])
            while True:
                for job in jobs:
                    if queue is None or job.name in endings:
                        continue
                    if job.name in queue:
                        self._say(job, queue[job.name])
                    elif ending := self._ending_or_submit(job, job.name in submitted):
                        endings[job.name] = ending
                        self._say(job, "failed" if ending.error else "finished")
                    submitted.add(job.name)
                if len(endings) == len(jobs):
                    return [endings[job.name] for job in jobs]
                time.sleep(min(0.5 + (time.monotonic() - started) / 50, _LONGEST_PAUSE))
                queue = self._queue(jobs)
        except KeyboardInterrupt:
            self.slurm.cancel([job.name for job in jobs if job.name not in endings])
            self.progress.say("Cancelled the jobs. The same command resumes their work")
            raise

    def _queue(self, jobs: Sequence[Job]) -> dict[str, str] | None:
        """The queue, or None while Slurm does not answer: jobs outlive a controller's restart."""
        try:
            return self.slurm.queue([job.name for job in jobs])
        except BenchError as error:
            log.warning("%s\nAsking again", error)
            return None

    def _ending_or_submit(self, job: Job, was_submitted: bool) -> Ending | None:
        """Returns the ending of a job that is not in the queue, or else submits the job.

        A job that ended with an error under an earlier command gets another try.
        """
        ending = job.ending()
        if ending and not ending.error:
            return ending
        if was_submitted and ending and ending.unfit_node:
            self._unfit_nodes.append(ending.unfit_node)
            if len(set(self._unfit_nodes)) > _MOST_UNFIT_NODES:
                return ending
            self._say(job, f"{ending.unfit_node} is a different kind of node, so it is left out")
        elif was_submitted and ending:
            return ending
        elif was_submitted:
            if job.may_yet_end():
                return None
            if job.count_loss() >= _MOST_LOSSES:
                return Ending(error=f"It was lost {_MOST_LOSSES} times without storing a result.")
            self._say(job, "lost or out of time; submitting it again")
        job.ending_file.unlink(missing_ok=True)
        work = functools.partial(_on_node, job.work, job.ending_file)
        try:
            self.slurm.submit(job.name, work, job.logs, sorted(set(self._unfit_nodes)))
        except BenchError as error:
            # With unfit nodes left out, there may be no node left.
            cause = f"{ending.error}\n" if was_submitted and ending else ""
            return Ending(error=f"{cause}{error}")
        return None

    def _say(self, job: Job, state: str) -> None:
        if line := job.describe(state):
            self.progress.say(line)


def _is_remote(folder: Path) -> bool:
    found = next(filter(Path.exists, (folder, *folder.parents)))
    kind = shell.run("stat", "--file-system", "--format=%T", found, failure=f"{found} is gone.")
    return not kind.startswith((b"ext", b"xfs", b"btrfs", b"zfs", b"tmpfs", b"overlay"))


def _on_node(work: Callable[[], int], ending_file: Path) -> None:
    """Writes how the work ended. A job that is killed writes nothing, and so counts as lost."""
    # submitit ignores the signal with which Slurm ends a job.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    logging.getLogger("torchrl_bench").setLevel(logging.INFO)
    try:
        ending = Ending(failures=work())
    except UnfitNode as error:
        node = os.environ.get("SLURMD_NODENAME", platform.node())
        ending = Ending(error=str(error), unfit_node=node)
    except (BenchError, OSError, ProcessFailure) as error:
        ending = Ending(error=explain(error))
    except Exception:
        ending = Ending(error=f"A bug in torchrl-bench:\n{traceback.format_exc()}")
    store.write(ending_file, json.dumps(asdict(ending)))
