"""The one place that decides where the suite, caches and results live."""

import os
from pathlib import Path

from . import settings
from .errors import BenchError

PACKAGE = Path(__file__).resolve().parents[1]
WORKER = PACKAGE / "worker"
STANDALONE = WORKER / "standalone"
_BUNDLED = PACKAGE / "bundled"
"""A wheel carries the suite and the config here."""
PROJECT = _BUNDLED if _BUNDLED.is_dir() else PACKAGE.parent
CONFIG = PROJECT / "asv.conf.json"
SUITE = PROJECT / "benchmarks"


def from_user(text: str) -> Path:
    try:
        return Path(text).expanduser().resolve()
    except RuntimeError as error:
        raise BenchError(f"{text} is not a path: {error} For your home folder, write ~/.") from None


def home(config_file: Path) -> Path:
    """The folder for results and the site: the config's, or the current one once installed."""
    return Path.cwd() if config_file.parent == _BUNDLED else config_file.parent


def cache(*parts: str) -> Path:
    users = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "torchrl-bench")
    return from_user(settings.current().cache or str(users)).joinpath(*parts)
