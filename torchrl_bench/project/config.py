"""Loads and checks asv.conf.json."""

from pathlib import Path
from typing import Any

import json5
from asv.config import Config
from asv.util import UserError

from ..base import paths
from ..base.errors import BenchError, did_you_mean
from ..suite import versions

_UNLISTED_KEYS = ("version", "build_cache_size", "$schema")
_MATRIX_KEYS = {"req", "env", "env_nobuild"}


def load(path: Path | None = None) -> Any:
    """The config, for callers that do not start in its folder as asv does."""
    path = path or paths.config()
    try:
        conf = Config.load(str(path))
        _check(conf)
        for name in "results_dir", "html_dir":
            setattr(conf, name, str(paths.home(path) / Path(getattr(conf, name)).expanduser()))
        own_suite = path.parent / Path(conf.benchmark_dir).expanduser()
    except (UserError, ValueError, TypeError, AttributeError) as error:
        raise BenchError(f"Could not read {path}: {_syntax_error(path) or error}") from None
    # Never by default: beside a config in a TorchRL clone, that folder is TorchRL's own.
    has_own = (own_suite / versions.LOCK).exists() or conf.benchmark_dir != Config().benchmark_dir
    conf.benchmark_dir = str(own_suite if has_own else paths.SUITE)
    return conf


def _syntax_error(path: Path) -> str | None:
    """asv's own messages for these name no remedy."""
    try:
        content = json5.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        return "it is not UTF-8. Save it in that encoding."
    except ValueError as error:
        return f"{str(error).replace('<string>:', 'line ')}. Correct the JSON there."
    except OSError as error:
        return error.strerror
    if not isinstance(content, dict) or content.get("version", 1) != 1:
        return 'it must be an object with "version": 1.'
    return None


def _check(conf: Any) -> None:
    """asv ignores a misspelt key, and would measure something else than was asked."""
    known = {*vars(Config()), *_UNLISTED_KEYS}
    for key in vars(conf).keys() - known:
        remedy = did_you_mean(key, known) or " Remove it, or make it a // comment."
        raise ValueError(f"{key!r} is no setting of asv.{remedy}")
    for key in conf.matrix.keys() - _MATRIX_KEYS:
        raise ValueError(f'{key!r} is no part of a matrix. Packages go under "req".')
    for name, wanted in conf.matrix.get("req", {}).items():
        if any(
            isinstance(v, int | float) for v in (wanted if isinstance(wanted, list) else [wanted])
        ):
            raise ValueError(f"the version of {name} is a number. Put it in quotes.")


def suite(conf: Any) -> Path:
    return Path(conf.benchmark_dir).resolve()
