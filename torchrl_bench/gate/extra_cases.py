"""Adds cases from outside the profile, for changes that it misses or times only as a small part."""

from collections.abc import Collection, Container, Hashable, Mapping

from ..measure.tracing.reach import Change, Reach
from ..measure.tracing.tracer import Tracer
from ..repo import outline
from ..repo.edits import Line, LineKind
from ..suite import classes, weights
from ..suite.catalog import Case, Judged
from ..suite.weights import Weight
from ..worker.tracing.trace_hook import COMPILER

_MOST_TRIED, _MOST_ADDED = 24, 8
"""The most cases outside the profile that are traced on the index's advice, and that are added."""
_HEAVY, _HEAVIER, _CHEAP_SECONDS = 0.1, 2, 0.5
"""A case is added for its weight if the changed lines take at least `_HEAVY` of its call, and
`_HEAVIER` times their share in any other case. Its set-up and call must fit `_CHEAP_SECONDS`."""
_MOST_WEIGHED, _MOST_HEAVY = 6, 2
_TIMED, _COMPILED = "timed", "compiled"


def choose(tracer: Tracer, reached: dict[Case, Reach], spare: list[Case]) -> dict[Case, Reach]:
    """The fewest spare cases that cover the changed lines and values which `reached` misses.

    Of equally useful cases, it takes the one in whose call the edited functions weigh most. A
    branch for `torch.compile` gets a compiled timing. Any case that the change breaks on the way is
    added too.
    """
    change = tracer.change
    covered = set[Hashable]().union(*(_covers(*item) for item in reached.items()))
    lines = {line for line in change.edits.lines | change.accounts.settings if not line.raises}
    untimed = {line for line in lines if (line, _TIMED) not in covered}
    traced = {line for reach in reached.values() for line in reach.by_phase.get(COMPILER, ())}
    asking = {line for line in lines if _asks_the_compiler(change, line)}
    values = {key for key in change.values if key[1] not in covered}
    spare = sorted((case for case in spare if case.judged is Judged.SAMPLED), key=_expense)
    functions = {line.function[1] for line in untimed if line.kind is LineKind.IN_FUNCTION}
    values |= {
        (outline.module_name(file), name.rpartition(".")[2])
        for file, name in (line.function for line in untimed & change.accounts.settings)
    }
    names = functions | _users(change, values)
    edited = sorted({line.function[1] for line in lines if line.kind is LineKind.IN_FUNCTION})
    shares = {name: weights.of_function([*reached, *spare], name) for name in edited}
    heavy = _likely_heavy(shares, reached)
    tried = classes.likely_to_run(spare, names, _MOST_TRIED) if names else []
    tried += [case for case in heavy if case not in tried]
    if asking or any(line.compiled or line in traced for line in untimed):
        tried += [case for case in spare if case.compiles and case not in tried]
    candidates, added = tracer.reached(tried), dict[Case, Reach]()
    # Entering an edited function counts too: a trace shows no line of a body that `scan` runs.
    left: set[Hashable] = {*lines, *functions, *(name for _, name in values)}
    left |= {(line, _TIMED) for line in untimed} | {(line, _COMPILED) for line in asking}
    left -= covered

    def gain(case: Case) -> set[Hashable]:
        # Compiling takes minutes, so a compiled case counts only for timing a line that needs it.
        found = left & _covers(case, candidates[case])
        return {need for need in found if not case.compiles or type(need) is tuple}

    def weight(case: Case) -> float:
        return max((found[case].share for found in shares.values() if case in found), default=0)

    def rank(case: Case) -> tuple[bool, tuple[bool, ...], int, float]:
        only_enters = gain(case) <= functions
        return only_enters, _expense(case), -len(gain(case)), -weight(case)

    while len(added) < _MOST_ADDED and (useful := list(filter(gain, candidates))):
        best = min(useful, key=rank)
        added[best] = candidates[best]
        left -= _covers(best, candidates[best])
    weighed = {case: candidates[case] for case in heavy if case in candidates}
    added |= _heaviest(weighed, [*reached.values(), *added.values()])
    return added | {case: reach for case, reach in candidates.items() if reach.breaks}


def _likely_heavy(
    shares: Mapping[str, Mapping[Case, Weight]], reached: Container[Case]
) -> list[Case]:
    """The cheap cases where, by the index, an edited function weighs far more than in `reached`."""
    rises: dict[Case, float] = {}
    for found in shares.values():
        usual = max((weight.share for case, weight in found.items() if case in reached), default=0)
        for case, (share, seconds) in found.items():
            is_cheap = seconds <= _CHEAP_SECONDS and not case.needs_whole_machine
            if is_cheap and share >= max(_HEAVY, _HEAVIER * usual):
                rises[case] = max(rises.get(case, 0), share - usual)
    return sorted(rises, key=rises.__getitem__, reverse=True)[:_MOST_WEIGHED]


def _heaviest(traced: Mapping[Case, Reach], others: Collection[Reach]) -> dict[Case, Reach]:
    """The cases where the changed lines weigh far more than in `others`, at most one per class."""

    def adds_weight(reach: Reach) -> bool:
        alike = (other.weight for other in others if reach.timed <= other.timed)
        least = max(_HEAVY, _HEAVIER * max(alike, default=0))
        return reach.runs and bool(reach.timed) and reach.weight >= least

    heavy = {case: reach for case, reach in traced.items() if adds_weight(reach)}
    most = max((reach.weight for reach in heavy.values()), default=0)

    def rank(case: Case) -> tuple[bool, float]:
        """Among similar shares, more time means a larger input, such as images."""
        return _HEAVIER * heavy[case].weight >= most, heavy[case].changed_seconds[1]

    by_class: dict[str, Case] = {}
    for case in sorted(heavy, key=rank, reverse=True):
        by_class.setdefault(case.workload[0], case)
    return {case: heavy[case] for case in list(by_class.values())[:_MOST_HEAVY]}


def _covers(case: Case, reach: Reach) -> set[Hashable]:
    """The lines and values that a case runs or reads, and `(line, how)` for each line it times."""
    ways = (_TIMED, _COMPILED) if case.compiles else (_TIMED,)
    timed = ((line, way) for line in reach.timed for way in ways)
    return {*reach.reasons, *timed} if reach.runs else set()


def _asks_the_compiler(change: Change, line: Line) -> bool:
    """Whether the line asks `is_compiling()`. An eager timing runs it, but on the other branch."""
    if not line.compiled:
        return False
    rows = change.head.sources[line.function[0]].splitlines()
    return any(b"_compiling" in rows[number - 1] for number in line.numbers)


def _users(change: Change, values: set[tuple[str, str]]) -> set[str]:
    """The names of these values, and of the functions in the same module that mention one."""
    found = {name for _, name in values}
    for file, text in change.head.sources.items():
        if names := [name for module, name in values if module == outline.module_name(file)]:
            for function, definition in outline.outline(text).functions.items():
                if any(repr(name) in code for name in names for code in definition.code):
                    found.add(function)
    return found


def _expense(case: Case) -> tuple[bool, ...]:
    return case.compiles, case.measure != "time", case.needs_whole_machine
