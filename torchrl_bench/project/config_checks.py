"""Rejects each setting in asv's config that would be ignored or cause a crash, and names it."""

import difflib
import importlib.machinery
import importlib.util
import math
import pkgutil
import re
import sys
from pathlib import Path
from typing import Any

import asv.plugins
from asv.config import Config

from ..base.errors import did_you_mean

PLUGIN = ".torchrl_bench.plugin"
HONOURED = (
    *("$schema", "version", "project", "project_url", "repo", "branches", "show_commit_url"),
    *("pythons", "matrix", "exclude", "include", "environment_type", "plugins"),
    *("benchmark_dir", "results_dir", "html_dir", "default_benchmark_timeout"),
    *("regressions_first_commits", "regressions_thresholds"),
)
_OWN_BUILD = "each commit is laid over one shared torch. For build options, use matrix.env"
_OWN_CONDA = "conda is not used. Make the environment yourself, and name it with --python"
_OWN_CACHE = "builds share one cache, which TORCHRL_BENCH_CACHE_SIZE bounds"
REFUSED = {
    "build_command": _OWN_BUILD,
    "install_command": _OWN_BUILD,
    "uninstall_command": _OWN_BUILD,
    "conda_channels": _OWN_CONDA,
    "conda_environment_file": _OWN_CONDA,
    "build_cache_size": _OWN_CACHE,
    "wheel_cache_size": _OWN_CACHE,
    "env_dir": "environments are in the cache, whose folder TORCHRL_BENCH_CACHE names",
    "repo_subdir": "torchrl/ must be at the top of the repository",
    "dvcs": "only git is supported",
    "install_timeout": "installing has no time limit",
    "hash_length": "reports and the site choose the length of a hash themselves",
    "launch_method": "memory figures depend on how processes start, so that is fixed",
}
"""For each key, why it must keep asv's default or a value that `_AS_IT_IS` lists."""
_AS_IT_IS = {
    "repo_subdir": (".", "./"),
    "dvcs": ("git",),
    "launch_method": ("auto",),
    "conda_environment_file": ("IGNORE",),
}
_TEXTS = (
    *("project", "project_url", "repo", "show_commit_url"),
    *("benchmark_dir", "results_dir", "html_dir"),
)
_PARTS = ("req", "env", "env_nobuild")
_PLATFORM = ("python", "environment_type", "sys_platform")


def check(conf: Any, folder: Path) -> None:
    """Raises ValueError at the first fault. `folder` is the one that holds the config."""
    _check_keys(conf)
    _check_types(conf)
    _check_parts("matrix", conf.matrix, ())
    for kind in "include", "exclude":
        for rule in getattr(conf, kind):
            _check_rule(kind, rule)
    _check_plugins(conf.plugins, folder)
    _check_suite(conf.benchmark_dir, folder)


def resembles_plugin(name: str) -> bool:
    return bool(difflib.get_close_matches(name.lower(), [PLUGIN], cutoff=0.8))


def _check_keys(conf: Any) -> None:
    defaults = vars(Config())
    # asv copies wheel_cache_size to build_cache_size. Reverse order reports the user's key first.
    for key, value in sorted(vars(conf).items(), reverse=True):
        if key in REFUSED and value not in (defaults.get(key), *_AS_IT_IS.get(key, ())):
            raise ValueError(f"{key!r} is not supported: {REFUSED[key]}. Remove that key.")
        if key not in (known := (*HONOURED, *REFUSED)):
            remedy = did_you_mean(key, known) or " Remove it, or make it a // comment."
            raise ValueError(f"{key!r} is not a setting of asv.{remedy}")


def _check_types(conf: Any) -> None:
    for key in _TEXTS:
        if not isinstance(getattr(conf, key), str):
            raise ValueError(f"{key!r} must be a string.")
    if not isinstance(conf.environment_type, str | None):
        raise ValueError("'environment_type' must be a string.")
    for key, kind in ("plugins", str), ("pythons", str), ("branches", str | None):
        value = getattr(conf, key)
        if not isinstance(value, list) or not all(isinstance(item, kind) for item in value):
            raise ValueError(f'{key!r} must be a list of strings, as in ["a", "b"].')
    for key in "include", "exclude":
        rules = getattr(conf, key)
        if not isinstance(rules, list) or not all(isinstance(rule, dict) for rule in rules):
            raise ValueError(f"{key!r} must be a list of objects.")
    if not isinstance(seconds := conf.default_benchmark_timeout, int | float) or not (
        0 < seconds < math.inf
    ):
        raise ValueError("'default_benchmark_timeout' must be a number of seconds, above 0.")
    for key, values, is_valid in (
        ("regressions_thresholds", "fractions, such as 0.1 for 10%", _is_fraction),
        ("regressions_first_commits", "commits or null", lambda v: isinstance(v, str | None)),
    ):
        rules = getattr(conf, key)
        if not isinstance(rules, dict) or not all(map(is_valid, rules.values())):
            raise ValueError(f"{key!r} must map regular expressions to {values}.")
        for pattern in rules:
            _check_pattern(key, pattern)


def _is_fraction(value: object) -> bool:
    """Whether the value is a number of 0 or more. As in asv, it may be in quotes."""
    try:
        return float(str(value)) >= 0
    except ValueError:
        return False


def _check_pattern(key: str, pattern: str) -> None:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} in {key!r} is no regular expression: {error}.") from None


def _check_parts(place: str, matrix: Any, others: tuple[str, ...]) -> None:
    """Checks the matrix, or an include or exclude rule. `others` are further allowed keys."""
    if not isinstance(matrix, dict):
        raise ValueError(f"{place!r} must be an object.")
    for key in matrix.keys() - {*_PARTS, *others}:
        remedy = did_you_mean(key, (*_PARTS, *others)) or ' Packages go under "req".'
        raise ValueError(f"{key!r} is not a part of {place!r}.{remedy}")
    for key in matrix.keys() & _PARTS:
        if not isinstance(matrix[key], dict):
            raise ValueError(f"{place}.{key} must be an object.")
        for name, given in matrix[key].items():
            values = given if isinstance(given, list) and place == "matrix" else [given]
            for value in values:
                _check_text(f"the {'version' if key == 'req' else 'value'} of {name}", value)
            if key != "req" and not re.fullmatch(r"[^=\s\0]+", name):
                raise ValueError(f"{name!r} in {place}.{key} cannot be the name of a variable.")
            if key == "req" and place != "exclude":
                _check_package(name, values)


def _check_text(what: str, value: object) -> None:
    if isinstance(value, int | float):
        raise ValueError(f"{what} is a number. Put it in quotes.")
    if not isinstance(value, str | None):
        raise ValueError(f"{what} must be one string, in quotes.")


def _check_package(name: str, versions: list[str | None]) -> None:
    """Checks a package of the matrix. Each build overrides its TorchRL and tensordict."""
    plain = name.strip().lower().removeprefix("pip+").removesuffix("-nightly")
    if plain == "torchrl":
        raise ValueError(f"{name!r} is what is measured, so it comes from 'repo'. Remove it.")
    if plain in ("torch", "tensordict") and plain != name:
        raise ValueError(f"write {plain!r} in place of {name!r}.")
    if name == "tensordict" and (not versions or "" in versions):
        raise ValueError("'tensordict' needs a version. Leave it out for the one that fits.")


def _check_rule(kind: str, rule: dict[str, Any]) -> None:
    _check_parts(kind, rule, _PLATFORM)
    if kind == "include" and not rule.get("python"):
        raise ValueError('each entry of "include" needs a "python".')
    for key, value in rule.items():
        if key in _PLATFORM:
            _check_text(f"{key!r} in {kind!r}", value)
        if kind == "exclude" or key in _PLATFORM[1:]:
            for pattern in filter(None, value.values() if key in _PARTS else [value]):
                _check_pattern(kind, pattern)


def _check_plugins(names: list[str], folder: Path) -> None:
    """Raises on an unknown plugin. asv silently skips a dotless name that is not one of its own."""
    of_asv = [found.name for found in pkgutil.iter_modules(asv.plugins.__path__, "asv.plugins.")]
    for name in (name for name in names if name not in (PLUGIN, PLUGIN[1:])):
        if resembles_plugin(name):
            raise ValueError(f"there is no plugin {name!r}. Write {PLUGIN!r}.")
        if name.startswith("."):
            package = name[1:].partition(".")[0]
            beside = importlib.machinery.PathFinder.find_spec(package, [str(folder), *sys.path])
            exists = bool(package and (beside or importlib.util.find_spec(package)))
        else:
            exists = any(name in module for module in of_asv)
        if not exists:
            raise ValueError(
                f'there is no plugin {name!r}. Name an importable module after a dot: ".name".'
            )


def _check_suite(name: str, folder: Path) -> None:
    suite = folder / Path(name).expanduser()
    if name != Config().benchmark_dir and not (suite / "__init__.py").is_file():
        near = [file.parent.name for file in suite.parent.glob("*/__init__.py")]
        remedy = did_you_mean(suite.name, near) or " Name the suite's folder, or remove the key."
        raise ValueError(f"its benchmark_dir, {suite}, has no __init__.py.{remedy}")
