"""Which GPU an environment's torch can use. A GPU that it cannot use is an error."""

import json
import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from ..base import shell
from ..base.errors import BenchError

_CPU_ONLY = "To run the CPU cases alone, set CUDA_VISIBLE_DEVICES=-1."
# 803 and 804 are CUDA's codes for a driver that does not match its libraries.
_OLD_DRIVER = r"too old|driver version is insufficient|Error 80[34]"


class Card(NamedTuple):
    model: str
    driver: str
    compute_mode: str


def cards() -> list[Card]:
    """The GPUs that the driver lists. Empty without a working driver."""
    query = ("--query-gpu=name,driver_version,compute_mode", "--format=csv,noheader")
    if shutil.which("nvidia-smi"):
        with suppress(BenchError):
            lines = shell.run("nvidia-smi", *query, failure="").decode().splitlines()
            rows = (line.rsplit(", ", 2) for line in lines)
            return [Card(*row) for row in rows if len(row) == len(Card._fields)]
    return []


def _is_hidden() -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")


def is_visible() -> bool:
    """Whether the driver lists a GPU that programs may use. It needs no torch."""
    return not _is_hidden() and bool(cards())


def usable_model(torch_cuda: str, probe: Callable[..., str]) -> str:
    """The GPU's model, or "" if there is none for torch. `probe` runs describe_gpu.py."""
    if not torch_cuda or _is_hidden():
        return ""
    present = cards()
    # An exclusive GPU is probed with two processes, because they can share it under MPS.
    exclusive = any(card.compute_mode == "Exclusive_Process" for card in present)
    answer = json.loads(probe(*["twice"] * exclusive))
    error = answer.get("error", "")
    if re.search(_OLD_DRIVER, error):
        driver = f" ({present[0].driver})" if present else ""
        raise BenchError(
            f"The NVIDIA driver{driver} is too old for this torch, which was built for CUDA "
            f"{torch_cuda}. Update the driver, or take a torch for an older CUDA with --python or "
            f"TORCHRL_BENCH_TORCH_INDEX. {_CPU_ONLY}\n{error}"
        )
    if answer.get("second_error") or (exclusive and "busy or unavailable" in error):
        raise BenchError(
            "The GPU is in exclusive-process mode, and base and head must hold it at once. Run "
            f"`nvidia-smi --compute-mode=DEFAULT` as root, or start NVIDIA's MPS. {_CPU_ONLY}"
        )
    if error and present:
        raise BenchError(f"torch cannot use the {present[0].model}. {_CPU_ONLY}\n{error}")
    return str(answer.get("model", ""))
