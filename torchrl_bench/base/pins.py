"""Typed access to pins.toml, which is read and checked on first use."""

import functools
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, NamedTuple

import tomli
from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename
from packaging.version import Version
from pydantic import AfterValidator, BaseModel, ValidationError

from . import paths
from .errors import BenchError

FILE = paths.PACKAGE / "pins.toml"


def _parsed_by(parse: Callable[[str], object]) -> AfterValidator:
    return AfterValidator(lambda text: parse(text) and text)


_Wheel = Annotated[str, _parsed_by(parse_wheel_filename)]
_Version = Annotated[str, _parsed_by(Version)]
_Requirement = Annotated[str, _parsed_by(Requirement)]


class Release(NamedTuple):
    wheel: _Wheel
    uploaded: datetime
    sha256: str

    @property
    def version(self) -> str:
        return self.wheel.split("-")[1]


class Override(NamedTuple):
    first: str
    last: str
    tensordict: _Version


class _Pins(BaseModel, extra="forbid"):
    releases: list[Release]
    environment: list[_Requirement]
    torch_index: str
    optional: dict[str, str]
    packages: dict[str, list[_Version]]
    older: dict[str, dict[str, _Version]] = {}
    overrides: list[Override] = []


# See pins.toml for each of these. `__getattr__` loads them, so a damaged file breaks no import.
RELEASES: list[Release]
OVERRIDES: list[Override]
ENVIRONMENT: list[str]
OPTIONAL: dict[str, str]
PACKAGES: dict[str, list[str]]
OLDER: dict[str, dict[str, str]]
TORCH_INDEX: str


@functools.cache
def load() -> dict[str, Any]:
    """The checked content of the file."""
    try:
        return dict(_Pins.model_validate(tomli.loads(FILE.read_text(encoding="utf-8-sig"))))
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except ValueError as error:
        fault = str(error)
    raise BenchError(f"Could not read {FILE}: {fault}. Correct it there.")


def __getattr__(name: str) -> Any:
    if not name.isupper():
        raise AttributeError(name)
    return load()[name.lower()]
