"""The file that describes a user's suite to its processes. project/own_suite.py writes it."""

import functools
import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

Entry = dict[str, Any]
"""A benchmark, as suite/catalog.py reads it. Its `where` says how to find it again."""
# The same defaults as in benchmarks/__init__.py. Values from the user's shell take precedence.
VARIABLES = {
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    "ASV": "true",
    "MUJOCO_GL": "disable",
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
}


class Manifest(NamedTuple):
    kind: str
    """`asv`, `pytest` or `script`."""
    path: str
    files: list[str]
    """The files that may hold benchmarks."""
    arguments: list[str]
    folder: str
    """Where the user typed the command."""
    shielded: list[str]
    """The folders that no run may change."""
    lent: str
    """The folder of the lent packages. Its name is new in each command, so no cached trace is
    reused: the data files and installed packages that a case reads may have changed since."""
    digests: dict[str, str]
    listing: list[Entry]
    timeout: float | None = None
    """The config's default_benchmark_timeout, if it has one."""


def is_manifest(suite: str) -> bool:
    return suite.endswith(".json") and Path(suite).is_file()


@functools.cache
def read(suite: str) -> Manifest:
    return Manifest(**json.loads(Path(suite).read_text()))


def digest(file: str) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


def dotted(manifest: Manifest, file: str | Path) -> list[str]:
    """The parts that a file gives to its benchmarks' names."""
    root = Path(manifest.path)
    inside = root.is_dir() and Path(file).is_relative_to(root)
    parts = Path(file).relative_to(root if inside else Path(file).parent).with_suffix("").parts
    return [part for part in parts if part != "__init__"]


def entry(name: str, file: str | Path, owner: str = "", **asv: Any) -> Entry:
    """Makes an entry, by default a timing in every profile. `owner` is its function or class."""
    plain = {"type": "time", "unit": "seconds", "params": [], "param_names": [], "code": ""}
    return {
        "asv": {**plain, "timeout": 300, **asv, "name": name},
        "gating": {"judged": "sampled", "floor": 0, "follows_timing": False, "is_users": True},
        "points": {"quick": [{}], "gate": [{}]},
        "where": {"file": str(file), "owner": owner},
    }


def unimportable(manifest: Manifest, file: str | Path, reason: str) -> Entry:
    """Stands for the benchmarks of a file that does not import, so that it gets a verdict."""
    name = ".".join([*dotted(manifest, file), "track_importable"])
    found = entry(name, file, type="track", unit="files")
    found["where"]["unimportable"] = reason
    return found
