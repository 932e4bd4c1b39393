"""Typed access to pins.toml, which is read and checked on first use."""

import functools
from datetime import datetime
from typing import Annotated, Any, NamedTuple

import tomli
from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from . import paths
from .errors import BenchError

FILE = paths.PACKAGE / "pins.toml"


class Release(NamedTuple):
    wheel: str
    uploaded: datetime
    sha256: str

    @property
    def version(self) -> str:
        return self.wheel.split("-")[1]


class Override(NamedTuple):
    first: str
    last: str
    tensordict: str


# pins.toml explains each. They are filled on first use, so that a fault is no error on import.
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
    # pydantic is slow to import, which `--help` should not pay.
    from pydantic import AfterValidator, BaseModel, ValidationError, field_validator

    def valid(parse: Any) -> Any:
        return Annotated[str, AfterValidator(lambda text: parse(text) and text)]

    version, requirement = valid(Version), valid(Requirement)

    class Pins(BaseModel, extra="forbid"):
        releases: list[Release]
        environment: list[requirement]  # type: ignore[valid-type]
        torch_index: str
        optional: dict[str, str]
        packages: dict[str, list[version]]  # type: ignore[valid-type]
        older: dict[str, dict[str, version]] = {}  # type: ignore[valid-type]
        overrides: list[Override] = []

        @field_validator("releases")
        @classmethod
        def _wheels(cls, releases: list[Release]) -> list[Release]:
            return [release for release in releases if parse_wheel_filename(release.wheel)]

        @field_validator("overrides")
        @classmethod
        def _versions(cls, overrides: list[Override]) -> list[Override]:
            return [override for override in overrides if Version(override.tensordict)]

    try:
        return dict(Pins.model_validate(tomli.loads(FILE.read_text(encoding="utf-8-sig"))))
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
