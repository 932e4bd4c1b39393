"""Typed access to pins.toml."""

import tomllib
from dataclasses import dataclass
from datetime import datetime

from . import paths


@dataclass(frozen=True)
class Release:
    wheel: str
    uploaded: datetime
    sha256: str

    @property
    def version(self) -> str:
        return self.wheel.split("-")[1]


@dataclass(frozen=True)
class Override:
    first: str
    last: str
    tensordict: str


_TABLE = tomllib.loads((paths.PACKAGE / "pins.toml").read_text(encoding="utf-8-sig"))

RELEASES = tuple(Release(*row) for row in _TABLE["releases"])
OVERRIDES = tuple(Override(**row) for row in _TABLE["overrides"])
ENVIRONMENT: list[str] = _TABLE["environment"]
PACKAGES: dict[str, list[str]] = _TABLE["packages"]
