"""How one side's environment differs from the project's, as by `--base-with` or `--base-python`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ..base import paths
from ..base.errors import BenchError
from ..base.shell import without_credentials
from ..repo.source import is_url
from . import existing, own_tensordict

_FORMS = "torch==2.12.0, tensordict==0.14.3, tensordict@PATH, tensordict@PATH_OR_URL@REF, 'numpy<2'"
_NOT_REQUIREMENTS = {
    "torchrl": "TorchRL is chosen by BASE and HEAD.",
    "python": "Name an environment that has that Python with --base-python or --head-python.",
    "asv-runner": "Both sides must be timed by the same asv_runner.",
    "tensordict-nightly": "Install it in an environment, and use --base-python or --head-python.",
}


@dataclass(frozen=True)
class Variant:
    python: str = ""
    """The interpreter of an existing environment."""
    torch: str = ""
    """A version specifier."""
    tensordict: str = ""
    """A version, path or URL, as `own_tensordict.parse` takes it."""
    others: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self != Variant()

    @property
    def requirements(self) -> tuple[str, ...]:
        """Texts that `parse` turns into this variant from any folder, but with no credentials."""
        sign = "==" if self.tensordict[:1].isdigit() else "@"
        return (
            *[f"torch{self.torch}"] * bool(self.torch),
            *[without_credentials(f"tensordict{sign}{self.tensordict}")] * bool(self.tensordict),
            *self.others,
        )


def parse(side: str, python: str | None, texts: Sequence[str]) -> Variant:
    """The variant that `--SIDE-python` and `--SIDE-with` give. An empty `side` means `--with`."""
    named: dict[str, str] = {}
    for text in texts:
        try:
            name, value = _requirement(text.strip())
            if name in named:
                raise BenchError(f"{name} is named twice. Keep one.")
        except BenchError as error:
            raise BenchError(
                f"--{side + '-' * bool(side)}with {without_credentials(text)!r}: {error}"
            ) from None
        named[name] = value
    if python is not None and not python.strip():
        raise BenchError(f"--{side}-python is empty. Give it a path, or leave it out.")
    interpreter = str(existing.find(python, f"--{side}-python")) if python else ""
    torch, tensordict = named.pop("torch", ""), named.pop("tensordict", "")
    return Variant(interpreter, torch, tensordict, tuple(sorted(named.values())))


def _requirement(text: str) -> tuple[str, str]:
    """The package's name, and what `Variant` holds for it."""
    if match := re.fullmatch(r"tensordict *(?:==|@) *(.+)", text, re.IGNORECASE):
        return "tensordict", _tensordict(match[1])
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise BenchError(f"that is not a requirement. These are: {_FORMS}.") from None
    name = str(canonicalize_name(requirement.name))
    if name in _NOT_REQUIREMENTS:
        raise BenchError(_NOT_REQUIREMENTS[name])
    if name == "tensordict" or (name == "torch" and not requirement.specifier):
        raise BenchError(f"name one {name}, as in {_FORMS}.")
    if requirement.marker:
        raise BenchError("leave out the marker: pip might install nothing.")
    if requirement.url:
        # What a path or a branch holds can change, and the cache would not see it.
        raise BenchError(
            f"only tensordict can come from a path or URL. Install {name} in an environment, and "
            "name that with --base-python or --head-python."
        )
    return name, str(requirement.specifier if name == "torch" else requirement)


def _tensordict(text: str) -> str:
    if version := own_tensordict.version_in(text):
        return version
    if text in (own_tensordict.PINNED, own_tensordict.INSTALLED):
        return text
    if is_url(location := text.removeprefix("git+")):
        return text
    path, ref = own_tensordict.path_and_ref(location)
    if not path.exists():
        raise BenchError(f"{paths.from_user(location)} does not exist. Give one of: {_FORMS}.")
    return f"{path}@{ref}" if ref else str(path)
