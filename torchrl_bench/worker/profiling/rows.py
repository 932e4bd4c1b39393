"""The rows of a profile."""

import re
import zlib
from dataclasses import dataclass, replace
from types import CodeType

from ..places import function_key, qualified_name, relative, source_line


@dataclass
class Row:
    """One function, line, operator or module. The amounts are per call of the case."""

    name: str = ""
    function: str = ""
    file: str = ""
    line: int = 0
    own: float = 0
    """Seconds, without callees."""
    calls: float = 0
    bytes: float = 0
    """The size of the tensors that an operator allocates, or of all that a line holds."""
    source: str = ""
    """The text of the line."""
    checksum: int = 0
    """A checksum of the function's bytecode, comparable only within one version of Python."""

    @classmethod
    def of(cls, code: CodeType) -> "Row":
        name = qualified_name(code)
        return cls(name, name, relative(code.co_filename), code.co_firstlineno)

    @classmethod
    def at(cls, code: CodeType, line: int) -> "Row":
        """The row of a line. A comprehension's or lambda's line belongs to the outer function."""
        name, file = function_name(qualified_name(code)), code.co_filename
        numbers = [constant for constant in code.co_consts if isinstance(constant, int | float)]
        checksum = zlib.crc32(code.co_code + repr((code.co_names, numbers)).encode())
        checksum *= code.co_name.isidentifier()
        source = source_line(file, line)
        return cls(name, name, relative(file), line, source=source, checksum=checksum)

    @property
    def key(self) -> str:
        return function_key(self.file, self.function)


def function_name(qualified: str) -> str:
    return re.sub(r"(\.<\w+>)+$", "", qualified)


Profile = dict[str, Row]
Stacks = dict[tuple[str, ...], Row]
"""A row for each call stack. A stack is the keys of its functions, the outermost first."""


def row_of_line(rows: Profile, name: str, function: str, file: str, line: int) -> str:
    """Adds the row if it is new. Returns its key, made of text that survives edits above it."""
    text = source_line(file, line)
    if (key := f"{function}:{name}:{text}") not in rows:
        rows[key] = Row(name, function, relative(file), line, source=text)
    return key


def added(*profiles: Profile) -> Profile:
    """One profile of memory, with the sum of each row's bytes."""
    rows: Profile = {}
    for key, row in (item for profile in profiles for item in profile.items()):
        rows.setdefault(key, replace(row, bytes=0)).bytes += row.bytes
    return rows
