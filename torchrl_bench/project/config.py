"""Finds and loads asv.conf.json, or asv.conf.jsonc."""

import logging
import re
from pathlib import Path
from typing import Any

import json5
from asv.config import Config
from asv.util import UserError

from ..base import paths, schema
from ..base.errors import BenchError
from ..repo.source import RELEASES, is_url
from ..suite import versions
from . import config_checks
from .config_checks import PLUGIN, resembles_plugin

log = logging.getLogger(__name__)


def find() -> Path:
    """The current folder's config, or the built-in one if it has none for torchrl-bench."""
    names = paths.CONFIG.name, paths.CONFIG.with_suffix(".jsonc").name
    present = [file for name in names if (file := Path.cwd() / name).is_file()]
    if not present:
        return paths.CONFIG
    if len(present) > 1:
        raise BenchError(f"{Path.cwd()} has both {' and '.join(names)}. Remove one.")
    (local,) = present
    # Dropping zero bytes lets a UTF-16 config be recognised, and later refused with a message.
    text = local.read_bytes().replace(b"\0", b"").decode(errors="ignore")
    if not re.search(r"\w", text):
        raise BenchError(f"{local} is empty. Remove it, or start from a copy of {paths.CONFIG}.")
    if "torchrl_bench" in text or any(map(resembles_plugin, re.findall(r"[\w.-]+", text))):
        return local
    log.warning("%s does not name the plugin %s, so the built-in config is used", local, PLUGIN)
    return paths.CONFIG


def load(path: Path | None = None) -> Any:
    """The config, for callers that do not start in its folder as asv does."""
    path = path or find()
    try:
        conf = Config.from_json(_read(path))
    except UserError as error:
        raise BenchError(f"Could not read {path}: {error}") from None
    _settle(conf, path)
    own_suite = path.parent / Path(conf.benchmark_dir).expanduser()
    # A default benchmarks/ without a lock file is either TorchRL's or left to `suite_beside`.
    has_own = (own_suite / versions.LOCK).exists() or conf.benchmark_dir != Config().benchmark_dir
    conf.benchmark_dir = str(own_suite if has_own else paths.SUITE)
    return conf


def adopt(conf: Any, path: Path | None) -> None:
    """Checks and completes a config that plain asv loaded, like `load`. `path` is its --config."""
    _read(path := path or find())
    _settle(conf, path)
    conf.benchmark_dir = str(Path(conf.benchmark_dir).expanduser())


def _read(path: Path) -> dict[str, Any]:
    """Parses the config. asv's reader suggests no remedy, and drops the first of two equal keys."""
    try:
        content = json5.loads(schema.read_text(path), allow_duplicate_keys=False)
    except ValueError as error:
        fault = f"{str(error).replace('<string>:', 'line ')}. Correct the JSON there."
    except OSError as error:
        fault = str(error.strerror)
    else:
        if isinstance(content, dict) and content.pop("version", None) == 1:
            return content
        fault = 'it must be an object with "version": 1.'
    raise BenchError(f"Could not read {path}: {fault}")


def _settle(conf: Any, path: Path) -> None:
    """Checks the config, and makes its paths independent of the current folder."""
    try:
        config_checks.check(conf, path.parent)
    except ValueError as error:
        raise BenchError(f"Could not read {path}: {error}") from None
    if PLUGIN[1:] in conf.plugins:
        log.warning("Plain asv ignores the plugin %r. Write %r", PLUGIN[1:], PLUGIN)
    is_local = conf.repo != RELEASES and not is_url(conf.repo)
    for name in "results_dir", "html_dir", *["repo"] * is_local:
        setattr(conf, name, str(paths.home(path) / Path(getattr(conf, name)).expanduser()))


def default_timeout(conf: Any) -> float | None:
    """The config's timeout, or None if it leaves that to each kind of benchmark."""
    seconds: float = conf.default_benchmark_timeout
    return None if seconds == Config().default_benchmark_timeout else seconds


def suite_beside(path: Path, conf: Any) -> Path | None:
    """The user's `benchmarks/` beside the config, if `load` has not taken it as the suite."""
    folder = (path.parent / "benchmarks").resolve()
    if suite(conf) != paths.SUITE or folder == paths.SUITE or not any(folder.glob("**/*.py")):
        return None
    if (path.parent / "torchrl" / "__init__.py").is_file():
        log.info("%s is TorchRL's, so the built-in suite runs. --suite takes that one", folder)
        return None
    log.info("Using the benchmarks in %s", folder)
    return folder


def suite(conf: Any) -> Path:
    return Path(conf.benchmark_dir).resolve()
