"""Compiles and loads TorchRL's extension. Arguments: sources, build folder, `cpu` or `cuda`."""

import sys
from pathlib import Path

from torch.utils.cpp_extension import load

if __name__ == "__main__":
    sources, output, target = Path(sys.argv[1]), sys.argv[2], sys.argv[3]
    cuda = target == "cuda"
    flags = ["-O3", "-DNDEBUG", *(["-DWITH_CUDA"] if cuda else [])]
    files = [*sources.rglob("*.cpp"), *(sources.rglob("*.cu") if cuda else [])]
    load(
        "_torchrl",
        sorted(map(str, files)),
        extra_cflags=flags,
        extra_cuda_cflags=flags,
        build_directory=output,
        with_cuda=cuda,
    )
