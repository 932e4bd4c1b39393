"""Reads the files that users can edit. Each error names the file, the place and the remedy."""

import functools
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from .errors import BenchError

_T = TypeVar("_T")
_UNION_MEMBERS = ("str", "float", "int", "bool")
"""pydantic ends the place of an error with the member of a union that it tried."""


def read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise BenchError(f"{file} is not UTF-8. Save it in that encoding.") from None


def read_json(file: Path, kind: type[_T], remedy: str) -> _T:
    """The file's content as a `kind`, which is any type that pydantic can validate."""
    text = read_text(file)
    try:
        content: _T = _adapter(kind).validate_json(text, strict=True)  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        place = "/".join(str(part) for part in first["loc"] if part not in _UNION_MEMBERS)
        problem = first["msg"].removeprefix("Value error, ")
        raise BenchError(
            f"{file} is damaged ({f'at {place}: ' if place else ''}{problem}). {remedy}"
        ) from None
    except BenchError as error:
        # Raised by one of the type's own validators.
        raise BenchError(f"{file} is damaged. {error} {remedy}") from None
    return content


@functools.cache
def _adapter(kind: type[Any]) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
