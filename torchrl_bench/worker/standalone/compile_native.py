"""Compiles and loads TorchRL's extension.

Arguments: a folder that holds torchrl/csrc and receives the library, `cpu` or `cuda`, and the
commit's flags as JSON.
"""

import json
import shlex
import sys
import sysconfig
from pathlib import Path


def compile_in(root: Path, cuda: bool, flags: dict[str, list[str]]) -> None:
    from torch.utils.cpp_extension import load

    sources = root / "torchrl" / "csrc"
    files = [*sources.rglob("*.cpp"), *(sources.rglob("*.cu") if cuda else [])]
    defines = ["-DNDEBUG", *(["-DWITH_CUDA"] if cuda else [])]
    # As in setuptools, Python's own level of optimisation holds unless the commit names one.
    level = [flag for flag in sysconfig.get_config_var("CFLAGS").split() if flag.startswith("-O")]
    # torch pastes flags into a ninja file, whose commands go through a shell.
    quoted = {k: [shlex.quote(flag).replace("$", "$$") for flag in v] for k, v in flags.items()}
    load(
        "_torchrl",
        sorted(map(str, files)),
        extra_cflags=[*level, *defines, *quoted["cxx"]],
        extra_cuda_cflags=[*defines, *quoted["nvcc"]],
        extra_ldflags=quoted["link"],
        # conda keeps pybind11's headers in its own include folder, not among torch's.
        extra_include_paths=[str(root), *map(str, Path(sys.prefix).glob("conda-meta/../include"))],
        build_directory=str(root),
        with_cuda=cuda,
    )


if __name__ == "__main__":
    compile_in(Path(sys.argv[1]), sys.argv[2] == "cuda", json.loads(sys.argv[3]))
