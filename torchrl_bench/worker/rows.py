"""The rows of a profile."""

from dataclasses import dataclass
from types import CodeType

from .places import function_key, qualified_name, relative


@dataclass
class Row:
    """One function, line, operator or module. The amounts are per call of the case."""

    name: str = ""
    function: str = ""
    file: str = ""
    line: int = 0
    own: float = 0
    """Seconds, without callees."""
    total: float = 0
    """Seconds, with callees."""
    calls: float = 0
    bytes: float = 0
    """The size of the tensors that an operator allocates, or of all that a line holds."""
    source: str = ""
    """The text of the line."""
    checksum: int = 0
    """Of a function's bytecode, so comparable only within one version of Python."""

    @classmethod
    def of(cls, code: CodeType) -> "Row":
        name = qualified_name(code)
        return cls(name, name, relative(code.co_filename), code.co_firstlineno)

    @property
    def key(self) -> str:
        return function_key(self.file, self.function)


Profile = dict[str, Row]
Stacks = dict[tuple[str, ...], Row]
"""A row for each call stack, which is the keys of its functions, the outermost first."""
