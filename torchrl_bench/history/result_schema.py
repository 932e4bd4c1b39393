"""The files of asv's results folder, as pydantic models. They accept all that plain asv writes."""

import itertools
import math
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from ..suite.catalog import Judged, case_name


def _scalar(value: Any) -> Any:
    if isinstance(value, list | dict):
        raise ValueError("it should be a string")
    return value


_Labels = dict[str, Annotated[Any, AfterValidator(_scalar)]]
"""Strings, or the numbers and nulls that asv passes on from its config and machine file."""
# Integers stay integers, so that a count is written back exactly.
_Numbers = list[float | int | None] | None
_Timestamp = Annotated[int, Field(ge=0, lt=10**14)]
_TIME_OR_SIZE = re.compile(r"(?:.*\.)?(?:time|peakmem|mem)[^.]*", re.IGNORECASE)
"""Only `track_` benchmarks may give a negative or Boolean figure."""


class Row(BaseModel):
    """One benchmark. Each list has an entry for each combination of the parameters."""

    model_config = ConfigDict(extra="forbid")

    result: list[float | int | bool | None] | None
    """None is a failure, and NaN a case that was skipped or not selected."""
    params: list[list[str]]
    version: str | None = None
    started_at: _Timestamp | None = None
    duration: float | None = None
    stats_ci_99_a: _Numbers = None
    stats_ci_99_b: _Numbers = None
    stats_q_25: _Numbers = None
    stats_q_75: _Numbers = None
    stats_number: list[int | None] | None = None
    stats_repeat: list[int | None] | None = None
    samples: list[list[Any] | None] | None = None
    profile: str | None = None

    @model_validator(mode="after")
    def _fills_the_grid(self) -> "Row":
        size = math.prod(map(len, self.params))
        for name, column in self:
            if name != "params" and isinstance(column, list) and len(column) != size:
                raise ValueError(f"{name} has {len(column)} entries for {size} cases")
        return self


class StoredGrowth(BaseModel):
    """How much one function, operator or module grew, per call of the case."""

    model_config = ConfigDict(allow_inf_nan=False)

    name: str
    file: str
    line: int
    seconds: float
    bytes: float
    base_calls: float
    head_calls: float
    touched: bool
    """Whether its code differs between the two commits."""
    source: str = ""


class StoredCauses(BaseModel):
    """Why a case changed between the commit `base` and the file's own. It stores `Causes`."""

    base: str
    version: str
    functions: list[StoredGrowth]
    operators: list[StoredGrowth]
    set_up: list[StoredGrowth] = []
    modules: list[StoredGrowth] = []
    compiler: list[StoredGrowth] = []
    note: str

    def leading(self, unit: str) -> list[StoredGrowth]:
        """All causes, starting with the kind that best explains a figure in this unit."""
        code = [self.functions, self.operators][:: 1 if unit == "seconds" else -1]
        return [c for kind in (self.compiler, self.modules, *code, self.set_up) for c in kind]

    def scaled(self, by: float) -> "StoredCauses":
        """A copy with the times of functions and operators multiplied: they make up the case's."""
        copy = self.model_copy(deep=True)
        for growth in (*copy.functions, *copy.operators):
            growth.seconds *= by
        return copy


class Observation(BaseModel):
    """How long a case's reference took in one run."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    at: _Timestamp
    """When that run began."""
    seconds: float = Field(gt=0)
    stored: float = Field(gt=0)
    """The reference's time in the files."""
    error: float = Field(ge=0)
    """The uncertainty of `seconds`, on a log scale."""

    @property
    def scale(self) -> float:
        return self.seconds / self.stored


class Followed(BaseModel):
    """The followed dependencies at one point of a series. One that is not followed is ""."""

    model_config = ConfigDict(frozen=True)

    tensordict: str = Field("", pattern="^[0-9a-f]*$")
    """A commit."""
    tensordict_from: str = ""
    """The repository that has that commit."""
    torch: str = Field("", pattern=r"^[\w.+]*$")
    """A version."""

    def __str__(self) -> str:
        return " and ".join(f"{name} {version}" for name, version in self.short.items())

    @property
    def short(self) -> dict[str, str]:
        versions = {"tensordict": self.tensordict[:8], "torch": self.torch}
        return {name: version for name, version in versions.items() if version}

    def moves_from(self, earlier: "Followed") -> dict[str, str]:
        """Each dependency that differs, with a text such as "torch 2.12.0 → 2.13.0"."""
        old = earlier.short
        moved = ((name, new) for name, new in self.short.items() if old.get(name, new) != new)
        return {name: f"{name} {old[name]} → {new}" for name, new in moved}


class Paired(BaseModel):
    """What a paired run stores beside asv's fields."""

    content: str = ""
    absent: dict[str, str] = {}
    causes: dict[str, StoredCauses] = {}
    carried: dict[str, list[str]] = {}
    """By benchmark, each point's `origin`."""
    observed: dict[str, list[tuple[list[str], list[Observation]]]] = {}
    """The reference's times in the runs that measured this commit, by benchmark and parameters."""
    variables: dict[str, str] | None = None
    followed: Followed | None = None
    since: _Timestamp = 0


class Result(BaseModel):
    version: Literal[2]
    commit_hash: str = Field(min_length=1)
    """asv's own `run TAGS` writes the tag's name here."""
    env_name: str
    date: _Timestamp
    params: _Labels
    python: str
    requirements: _Labels
    env_vars: _Labels = {}
    result_columns: list[str]
    results: dict[str, Row]
    durations: dict[str, float] = {}
    paired: Paired = Paired()

    @field_validator("params")
    @classmethod
    def _names_machine_and_python(cls, params: _Labels) -> _Labels:
        for name in "machine", "python":
            if not isinstance(params.get(name), str):
                raise ValueError(f'"{name}" is missing, or is not a string')
        return params

    @field_validator("results", mode="before")
    @classmethod
    def _by_column(cls, rows: Any, info: Any) -> Any:
        """Names each row's columns. asv stores a row as a list without its trailing nulls."""
        if not isinstance(rows, dict):
            return rows
        columns = info.data.get("result_columns", [])
        for name, row in rows.items():
            if not isinstance(row, list) or len(row) > len(columns):
                raise ValueError(f"the row of {name} does not fit result_columns")
        return {name: dict(zip(columns, row, strict=False)) for name, row in rows.items()}

    @field_validator("results")
    @classmethod
    def _possible_figures(cls, rows: dict[str, Row]) -> dict[str, Row]:
        for name, row in rows.items():
            unsigned = _TIME_OR_SIZE.fullmatch(name)
            for index, value in enumerate(row.result or ()):
                if value and (math.isinf(value) or (unsigned and (value < 0 or value is True))):
                    raise ValueError(f"result {index} of {name} is {value}, which is impossible")
        return rows

    @model_validator(mode="after")
    def _origins_fill_their_grids(self) -> "Result":
        for name in self.paired.carried.keys() & self.results.keys():
            if len(self.paired.carried[name]) != math.prod(map(len, self.results[name].params)):
                raise ValueError(f"paired.carried does not fit the cases of {name}")
        return self


class Machine(BaseModel):
    """machine.json."""

    version: Literal[1]
    machine: str


class Benchmark(BaseModel):
    name: str
    version: str | None = None
    type: str = ""
    unit: str = ""
    code: str = ""
    judged: Judged = Judged.SAMPLED
    floor: float = 0
    rate: str = ""
    """`judged`, `floor` and `rate` are stored only for a user's own suite."""
    throughput: list[str | float] = []
    params: list[list[str]]
    param_names: list[str]

    @model_validator(mode="after")
    def _names_each_axis(self) -> "Benchmark":
        if len(self.params) != len(self.param_names):
            raise ValueError("params and param_names differ in length")
        return self

    def case_names(self) -> list[str]:
        return [case_name(self.name, params) for params in itertools.product(*self.params)]

    @property
    def is_duration(self) -> bool:
        """Whether the figure is a time that cannot be negative, as a user's `track_` can be."""
        is_users_figure = self.type == "track" and "floor" in self.model_fields_set
        return self.unit == "seconds" and not is_users_figure


class Benchmarks(BaseModel):
    """benchmarks.json. Its other keys are the benchmarks' names."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Benchmark] = Field(init=False)

    version: Literal[2]
