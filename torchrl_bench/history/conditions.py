"""Keeps out of a series what was measured with other libraries or shell variables."""

import functools
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..base import store
from ..base.errors import BenchError
from ..environments.builds import Subject
from ..worker.tracing.trace_hook import INCIDENTAL

_MAY_DIFFER = ("torchrl", "python", "cpu", "driver")
"""Versions that may differ within a series. Commits with identical sources share figures, whatever
TorchRL's version. A patch release of Python or a new driver is only recorded.
"""
_OF_THE_SESSION = re.compile(
    r"(LD_LIBRARY_|PYTHON)?PATH|HOME|USER|LOGNAME|HOSTNAME|SHELL|TERM|LANG|TZ|DISPLAY|COLUMNS|LINES"
    r"|TMPDIR|CI|PYTHONDONTWRITEBYTECODE|TORCHRL_REPO|PYTEST_CURRENT_TEST"
    r"|(LC|XDG|SSH|PIP|NODE|SLURM|SLURMD|SUBMITIT|PMI|OMPI|MASTER)_.*"
    r"|.*_(HOME|CACHE_DIR|VISIBLE_DEVICES)"
    r"|(CUDA|CUDNN|PYTORCH)_(BUILD_)?(VERSION|NUMBER|PATH|ROOT)"
    r"|CUDA_CACHE_PATH|TORCH_EXTENSIONS_DIR|TORCH_CUDA_ARCH_LIST"
    r"|(.*_)?(TOKEN|SECRET|PASSWORD|PASS|CREDENTIALS?|KEY)"
)
"""Variables that say where and as whom a run takes place. They differ between a cluster's nodes."""
_QUOTED = re.compile(
    rb"""["']([A-Z_][A-Z_\d]*)["'{]|(?:environ|getenv)\b[\w.]*[(\[]\s*f?["'](\w+)["'{]"""
    rb"""|["'](\w+)["'] (?:not )?in [\w.]*environ\b"""
)
"""Finds quoted words that may name a variable. A word in lower case counts only where it is looked
up in the environment, since most are dictionary keys such as "container".
"""
_SOURCES = {".py", ".cpp", ".h", ".cu"}


def check_versions(stored: Mapping[str, str], loaded: Mapping[str, str], file: str) -> None:
    """Raises if a version differs from the one stored in `file`. Either side may lack a name."""
    for name, before in stored.items():
        if name not in _MAY_DIFFER and name[0] != "$" and loaded.get(name, before) != before:
            raise BenchError(
                f"{file} was measured with {name} {before}, and this run loads {loaded[name]}. "
                "Remove that file to measure the commit again, or start another series with "
                "TORCHRL_BENCH_MACHINE."
            )


def variables(
    subject: Subject, suite: Iterable[Path], also: Iterable[str], overridden: Iterable[str]
) -> dict[str, str]:
    """A digest of each shell variable that is set and that the measured code may read.

    The names come from the sources, because a trace would miss what C++, workers and untaken
    branches read.
    """
    installed = subject.runtime.python.parents[1].glob("lib/python*/site-packages/tensordict")
    quoted = _quoted_words(subject.path / "torchrl", subject.path / "tensordict", *installed)
    quoted |= _quoted_words(*suite)
    # As in f"MYLIB_{name}".
    prefixes = tuple(word for word in quoted if re.fullmatch("[A-Z][A-Z_]+_", word))
    of_libraries = (name[1:] for name in subject.runtime.describe() if name[0] == "$")
    named = {*quoted, *of_libraries, *also}
    return {
        name: store.key(name, os.environ[name])[:8]
        for name in sorted(os.environ.keys() - set(overridden))
        if name in named or name.startswith(prefixes)
        if not (INCIDENTAL.fullmatch(name) or _OF_THE_SESSION.fullmatch(name))
    }


@functools.lru_cache(16)
def _quoted_words(*places: Path) -> frozenset[str]:
    files = (file for place in places for file in (place, *place.rglob("*")))
    texts = (file.read_bytes() for file in files if file.suffix in _SOURCES and file.is_file())
    return frozenset(b"".join(found).decode() for text in texts for found in _QUOTED.findall(text))


def check_variables(stored: Mapping[str, str] | None, present: Mapping[str, str]) -> None:
    """Raises if the variables differ from the series'. A series that recorded none accepts any."""
    if stored is None or stored == present:
        return

    def difference(name: str) -> str:
        if name not in stored:
            return f"{name} is set, and the series was measured without it"
        if name not in present:
            return f"{name} is not set, and the series was measured with it"
        return f"{name} has another value than the series was measured with"

    names = sorted({name for name, _ in stored.items() ^ present.items()})
    raise BenchError(
        f"{'. '.join(map(difference, names))}. The measured code can read such a variable, so the "
        "figures could not be compared. Run as the series was run, or start another series: name "
        "the variable in matrix.env_nobuild of asv.conf.json, or set TORCHRL_BENCH_MACHINE."
    )
