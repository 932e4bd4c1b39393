"""Checks of the machine. Each says what it found, and for a problem what to do. None installs."""

import os
import platform
import shlex
import shutil
import statistics
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..base import paths, shell
from ..base.errors import BenchError
from . import native
from .runtime import Runtime

_GB = 1e9
_OPTIONAL = {
    "dm-control": "the cheetah cases",
    "gymnasium": "the gymnasium and Pong cases",
    "ale-py": "the Pong cases",
    "safetensors": "one serialisation case",
    "transformers": "the language-model cases",
}


@dataclass(frozen=True)
class Finding:
    topic: str
    text: str
    remedy: str = ""
    fatal: bool = False
    """Whether nothing can be measured."""

    @property
    def level(self) -> str:
        return "problem" if self.fatal else "warning" if self.remedy else "ok"


def examine(runtime: Runtime | None) -> Iterator[Finding]:
    """`runtime` is None where torch is not installed yet."""
    yield _git()
    yield _compiler()
    yield from _disks(runtime)
    yield _gpu(runtime)
    yield from _packages(runtime)
    yield _noise()


def _git() -> Finding:
    try:
        return Finding("git", shell.run("git", "--version", failure="git fails.").decode().strip())
    except BenchError as error:
        return Finding("git", str(error), "Install git (Debian: apt install git).", fatal=True)


def _compiler() -> Finding:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    try:
        shell.run(
            *(*compiler, "-std=c++17", "-fsyntax-only", "-xc++", "-"),
            f"-I{sysconfig.get_path('include')}",
            stdin=b"#include <Python.h>\n#include <optional>\n",
            failure=f"{compiler[0]} cannot compile C++17 with Python's headers.",
        )
    except BenchError as error:
        remedy = (
            "Prioritized replay and compiled cases need one. Install g++ and Python's headers "
            "(Debian: apt install g++ python3-dev), or set CXX."
        )
        return Finding("compiler", str(error).splitlines()[0], remedy)
    return Finding("compiler", f"{compiler[0]} compiles against Python {platform.python_version()}")


def _disks(runtime: Runtime | None) -> Iterator[Finding]:
    # The index's usual torch brings CUDA's libraries.
    for folder, enough, remedy in (
        (
            paths.cache(),
            1 if runtime else 8,
            "Run `torchrl-bench clean`, or set TORCHRL_BENCH_CACHE.",
        ),
        (Path(tempfile.gettempdir()), 1, "Free some space, or set TMPDIR."),
        (Path("/dev/shm"), 0.2, "Workers need it. In Docker, use --shm-size=1g."),
    ):
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        if not (existing.is_dir() and os.access(existing, os.W_OK)):
            yield Finding("disk", f"{folder} cannot be written", remedy, fatal=True)
            continue
        free = shutil.disk_usage(existing).free / _GB
        text = f"{free:.1f} GB free for {folder}"
        if free < enough:
            yield Finding("disk", f"{text}, of {enough} advised", remedy, fatal=free < enough / 10)
        else:
            yield Finding("disk", text)


def _gpu(runtime: Runtime | None) -> Finding:
    if runtime and runtime.has_gpu:
        if native.matching_toolkit(runtime.torch["cuda"]):
            return Finding("GPU", runtime.gpu)
        remedy = f"Install CUDA {runtime.torch['cuda']}'s toolkit, or point CUDA_HOME at it."
        return Finding("GPU", f"{runtime.gpu}, but the extension gets no CUDA part", remedy)
    if not shutil.which("nvidia-smi"):
        return Finding("GPU", "none, so only CPU cases run")
    try:
        model = shell.run("nvidia-smi", "-L", failure="nvidia-smi fails").decode().strip()
    except BenchError as error:
        return Finding("GPU", str(error), "Repair the NVIDIA driver. Until then, CPU cases run.")
    if not runtime:
        return Finding("GPU", model)
    remedy = (
        "Check CUDA_VISIBLE_DEVICES and the driver's version. For a CPU build of torch, point pip "
        "at an index with CUDA builds and run `torchrl-bench clean`."
    )
    return Finding("GPU", f"torch {runtime.torch['version']} does not see {model}", remedy)


def _packages(runtime: Runtime | None) -> Iterator[Finding]:
    if not runtime:
        yield Finding("packages", "torch and the simulators are installed on first use")
    elif missing := [name for name in _OPTIONAL if name not in runtime.installed]:
        for name in missing:
            remedy = "Add it to the matrix of asv.conf.json."
            yield Finding("packages", f"{name} is missing, so {_OPTIONAL[name]} skip", remedy)
    else:
        yield Finding("packages", f"torch {runtime.torch['version']}, {', '.join(_OPTIONAL)}")
    if not shutil.which("npm"):
        remedy = "Install npm for a site that works offline."
        yield Finding("packages", "npm is missing, so asv's pages use CDNs", remedy)


def _noise(seconds: float = 2) -> Finding:
    """The same loop again and again, as two sides that take turns."""
    blocks: list[float] = []
    started, used = time.perf_counter(), time.process_time()
    while (now := time.perf_counter()) < started + seconds or len(blocks) < 200:
        sum(range(100_000))
        blocks.append(time.perf_counter() - now)
    share = (time.process_time() - used) / (now - started)
    size = len(blocks) // 20 * 2
    windows = [blocks[start : start + size] for start in range(0, 10 * size, size)]
    drift = max(map(sum, windows)) / min(map(sum, windows)) - 1
    paired = statistics.stdev(sum(window[::2]) / sum(window[1::2]) for window in windows)
    cores = len(os.sched_getaffinity(0))
    text = f"speed varies by {drift:.0%}, and by {paired:.1%} within a pair; cores: {cores}"
    if share < 0.9:
        remedy = "Stop other programs. Verdicts hold meanwhile, but take longer."
        return Finding("noise", f"{text}; others take {1 - share:.0%} of a core", remedy)
    if drift > 0.05:
        remedy = "Use `torchrl-bench run` and the gate, which cancel it, and not plain `asv run`."
        return Finding("noise", text, remedy)
    return Finding("noise", text)
