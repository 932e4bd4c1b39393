"""Checks the machine and installs nothing. Each problem that is found comes with a remedy."""

import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..base import paths, pins, shell
from ..base.errors import BenchError
from . import gpu, native
from .existing import ExistingRuntime
from .runtime import TORCHRL_PACKAGES, Runtime

_GB = 1e9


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
    """Runs every check. `runtime` is None if torch is not installed yet."""
    yield _git()
    yield _compiler(runtime)
    yield from _disks(runtime)
    yield _gpu(runtime)
    yield from _packages(runtime)
    yield _noise()


def _git() -> Finding:
    try:
        return Finding("git", shell.run("git", "--version", failure="git fails.").decode().strip())
    except BenchError as error:
        return Finding("git", str(error), "Install git (Debian: apt install git).", fatal=True)


def _compiler(runtime: Runtime | None) -> Finding:
    python, variables = (runtime.python, runtime.variables()) if runtime else (sys.executable, {})
    tools = native.toolchain(python, variables)
    if tools.obstacle:
        remedy = f"Prioritized replay and compiled cases need one. {tools.remedy}"
        return Finding("compiler", tools.obstacle, remedy)
    return Finding("compiler", f"{tools.compiler} compiles C++{tools.standard}")


def _disks(runtime: Runtime | None) -> Iterator[Finding]:
    # `enough` is in GB. Installing torch may bring CUDA's libraries.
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
    try:
        model = runtime.gpu if runtime else ""
    except BenchError as error:
        problem, _, remedy = str(error).partition(". ")
        return Finding("GPU", problem, remedy or "Check the driver.", fatal=True)
    cards = gpu.cards()
    driver = f", driver {cards[0].driver}" if cards else ""
    if runtime and model:
        if native.matching_toolkit(runtime.torch["cuda"], runtime.build_variables):
            return Finding("GPU", model + driver)
        remedy = f"Install CUDA {runtime.torch['cuda']}'s toolkit, or point CUDA_HOME at it."
        return Finding("GPU", f"{model}{driver}, but the extension gets no CUDA part", remedy)
    if not shutil.which("nvidia-smi"):
        return Finding("GPU", "none, so only CPU cases run")
    if not cards:
        remedy = "Repair the NVIDIA driver. Until then, CPU cases run."
        return Finding("GPU", "nvidia-smi lists none", remedy)
    if not runtime:
        return Finding("GPU", cards[0].model + driver)
    remedy = (
        "Check CUDA_VISIBLE_DEVICES."
        if runtime.torch["cuda"]
        else "Take a CUDA build of torch, with --python or TORCHRL_BENCH_TORCH_INDEX=cu130."
    )
    return Finding("GPU", f"torch {runtime.torch['version']} does not see {cards[0].model}", remedy)


def _existing(runtime: ExistingRuntime) -> Iterator[Finding]:
    installed = runtime.installed
    yield Finding("python", f"{runtime.python} is {runtime.markers['python_full_version']}")
    if "numpy" not in installed:
        yield Finding("packages", "numpy is missing", "Install it there.", fatal=True)
    if version := runtime.installed_tensordict:
        yield Finding("packages", f"tensordict {version}, for the commits that it fits")
    elif not runtime.prepared:
        remedy = "Install it there, set TORCHRL_BENCH_TENSORDICT=pinned, or use --offline."
        yield Finding("packages", "tensordict is missing", remedy)
    for name in installed.keys() & TORCHRL_PACKAGES:
        yield Finding("packages", f"its {name} {installed[name]} is hidden behind each commit's")


def _packages(runtime: Runtime | None) -> Iterator[Finding]:
    remedy = "Add a version that installs here to the matrix of asv.conf.json."
    if isinstance(runtime, ExistingRuntime):
        remedy = "Install it there, if you need them."
        yield from _existing(runtime)
    if runtime:
        present = [name for name in pins.OPTIONAL if name in runtime.installed]
        yield Finding("packages", ", ".join([f"torch {runtime.torch['version']}", *present]))
        for name, cases in pins.OPTIONAL.items():
            if name not in present:
                yield Finding("packages", f"{name} is missing, so {cases} skip", remedy)
    else:
        yield Finding("packages", "torch and the simulators are installed on first use")
    if not shutil.which("npm"):
        remedy = "Install npm for a site that works offline."
        yield Finding("packages", "npm is missing, so asv's pages use CDNs", remedy)


def _noise(seconds: float = 2) -> Finding:
    """Times one loop repeatedly: its drift, and the noise between alternate runs."""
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
        remedy = "Stop other programs. Verdicts stay valid on a busy machine, but take longer."
        return Finding("noise", f"{text}; others take {1 - share:.0%} of a core", remedy)
    return Finding("noise", text)
