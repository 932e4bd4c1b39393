"""Settings read from the environment, so that plain asv and torchrl-bench obey the same ones."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from .errors import BenchError, did_you_mean

PROFILES = ("quick", "gate", "full")
REPO = "TORCHRL_REPO"
PREFIX = "TORCHRL_BENCH_"
NAMES = (
    *("PROFILE", "PYTHON", "OFFLINE", "TORCH", "TORCH_INDEX", "TENSORDICT", "MACHINE"),
    *("CACHE", "CACHE_SIZE", "RESULTS", "STOCK_CONTINUOUS", "JOBS", "SUITE", "SCRIPT"),
    *("WHOLE_PROFILE", "REPORT", "NO_TESTS", "NO_CARRY"),
)


@dataclass(frozen=True)
class Settings:
    repo: str | None
    profile: str
    torch: str | None
    tensordict: str | None
    machine: str | None
    cache: str | None
    cache_size: float
    """The cache's size limit, in bytes."""
    results: str | None
    stock_continuous: bool
    python: str | None
    """The interpreter of an existing environment."""
    offline: str | None
    """A folder that `torchrl-bench prepare` filled."""
    torch_index: str | None
    jobs: int | None
    suite: str | None
    """A file or folder of the user's own benchmarks, in place of the built-in ones."""
    script: str | None
    """A script to time, with its arguments, as a shell would quote them."""
    whole_profile: bool
    """Whether a gate also measures the cases that the change does not reach."""
    no_tests: bool
    """Whether a gate skips the repository's own tests and benchmarks."""
    no_carry: bool
    """Whether a history run measures every figure, also those that were carried over before."""
    report: str | None
    """The folder for a gate's reports."""
    packages: tuple[str, ...] = ()
    """Requirements that replace the environment's own packages, from `--with`."""

    def measures_what_is_reached(self, patterns: Sequence[str]) -> bool:
        """Whether a gate measures only the cases that the change reaches, which is its default."""
        return not (patterns or self.whole_profile or self.suite or self.script)

    def measures_with_tests(self, patterns: Sequence[str]) -> bool:
        return not (patterns or self.no_tests or self.suite or self.script)


def _read(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _switch(name: str) -> bool:
    if (value := _read(PREFIX + name) or "0") not in ("0", "1"):
        raise BenchError(f"{PREFIX}{name} is {value!r}. Set it to 1 or 0.")
    return value == "1"


def size(text: str, what: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*) ?([KMGT])(I?)B?|0", text.strip().upper())
    if not match:
        raise BenchError(f"{what} must be a size with its unit, such as 20GB. Got {text!r}.")
    step = 1024.0 if match[3] else 1000.0
    return float(match[1]) * step ** " KMGT".index(match[2]) if match[1] else 0


def jobs(text: str | None, what: str) -> int | None:
    if text is not None and not re.fullmatch(r"0*[1-9][0-9]*", text.strip()):
        raise BenchError(f"{what} must be a whole number, 1 or more. Got {text!r}.")
    return int(text) if text else None


def current() -> Settings:
    known = [PREFIX + name for name in NAMES]
    for name in os.environ:
        if name.startswith(PREFIX) and name not in known:
            raise BenchError(
                f"{name} is not a setting.{did_you_mean(name, [*known, REPO])} "
                f"The settings are {REPO}, {', '.join(known)}."
            )
    profile = (_read(PREFIX + "PROFILE") or "gate").lower()
    if profile not in PROFILES:
        raise BenchError(f"There is no profile {profile!r}. Choose from {', '.join(PROFILES)}.")
    return Settings(
        repo=_read(REPO),
        profile=profile,
        torch=_read(PREFIX + "TORCH"),
        tensordict=_read(PREFIX + "TENSORDICT"),
        machine=_read(PREFIX + "MACHINE"),
        cache=_read(PREFIX + "CACHE"),
        cache_size=size(_read(PREFIX + "CACHE_SIZE") or "20GB", PREFIX + "CACHE_SIZE"),
        results=_read(PREFIX + "RESULTS"),
        stock_continuous=_switch("STOCK_CONTINUOUS"),
        whole_profile=_switch("WHOLE_PROFILE"),
        no_tests=_switch("NO_TESTS"),
        no_carry=_switch("NO_CARRY"),
        report=_read(PREFIX + "REPORT"),
        python=_read(PREFIX + "PYTHON"),
        offline=_read(PREFIX + "OFFLINE"),
        torch_index=_read(PREFIX + "TORCH_INDEX"),
        suite=_read(PREFIX + "SUITE"),
        script=_read(PREFIX + "SCRIPT"),
        jobs=jobs(_read(PREFIX + "JOBS"), PREFIX + "JOBS"),
    )
