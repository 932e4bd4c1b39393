"""TorchRL's native extension, compiled against the torch that will load it."""

import logging
import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path

from ..base import paths, shell, store
from ..base.errors import BuildError
from ..repo.git import Repository
from .runtime import Runtime

log = logging.getLogger(__name__)

LIBRARY = "_torchrl.so"


def _has_compiler() -> bool:
    return shutil.which(shlex.split(os.environ.get("CXX") or "c++")[0]) is not None


def matching_toolkit(torch_cuda: str) -> str | None:
    """The CUDA toolkit's version, if it has the major version that torch was built with."""
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    if home:
        nvcc = shutil.which(Path(home, "bin", "nvcc"))
    else:
        nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    if not nvcc or not torch_cuda:
        return None
    banner = shell.run(nvcc, "--version", failure=f"{nvcc} does not run.").decode()
    match = re.search(r"release ((\d+)\.\d+)", banner)
    return match[1] if match and match[2] == torch_cuda.split(".")[0] else None


def ensure(runtime: Runtime, repo: Repository, commit: str) -> Path | None:
    """The folder that holds LIBRARY, or None without sources or a compiler."""
    sources = repo.object_id(f"{commit}:torchrl/csrc")
    if sources is None:
        return None
    names = repo.git("ls-tree", "-r", "--name-only", sources).splitlines()
    wants_cuda = any(name.endswith(".cu") for name in names) and runtime.has_gpu
    toolkit = matching_toolkit(runtime.torch["cuda"]) if wants_cuda else None
    if wants_cuda and not toolkit:
        log.warning("No nvcc for CUDA %s: the extension gets no CUDA part", runtime.torch["cuda"])
    name = store.key(sources, runtime.torch, runtime.markers["python_version"], toolkit)
    if not paths.cache("native", name).is_dir() and not _has_compiler():
        log.warning("No C++ compiler: prioritized replay will skip. Install g++, or set CXX")
        return None

    def compile_into(folder: Path) -> None:
        log.info("Compiling TorchRL's native extension (once for these sources; about a minute)")
        with tempfile.TemporaryDirectory() as scratch:
            repo.export(sources, Path(scratch, "csrc"))
            shell.run(
                *(runtime.python, "-P", paths.WORKER / "compile_native.py"),
                *(Path(scratch, "csrc"), scratch, "cuda" if toolkit else "cpu"),
                env=runtime.variables(),
                failure=f"The native extension of {commit[:8]} does not compile or load.",
                error=BuildError,
            )
            shutil.copy(Path(scratch, LIBRARY), folder)

    return store.folder("native", name, compile_into)
