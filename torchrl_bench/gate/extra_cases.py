"""Chooses cases outside the profile for the parts of a change that the profile does not time."""

from collections.abc import Hashable

from ..measure.reach import Change, Reach
from ..measure.tracer import Tracer
from ..repo import outline
from ..repo.edits import Kind, Line
from ..suite import classes
from ..suite.catalog import Case, Judged
from ..worker.trace_hook import COMPILER

_MOST_TRIED, _MOST_ADDED = 24, 8
"""Of the cases outside the profile that the index knows, so many are traced, and measured."""
_TIMED, _COMPILED = "timed", "compiled"


def choose(tracer: Tracer, reached: dict[Case, Reach], spare: list[Case]) -> dict[Case, Reach]:
    """The fewest that time or run changed lines, or read changed values, where `reached` do not.

    A branch for `torch.compile` gets a compiled timing. Any case that the change breaks on the way
    is added too.
    """
    change = tracer.change
    covered = set[Hashable]().union(*(_covers(*item) for item in reached.items()))
    lines = {line for line in change.edits.lines | change.accounts.settings if not line.raises}
    untimed = {line for line in lines if (line, _TIMED) not in covered}
    traced = {line for reach in reached.values() for line in reach.by_phase.get(COMPILER, ())}
    asking = {line for line in lines if _asks_the_compiler(change, line)}
    values = {key for key in change.values if key[1] not in covered}
    spare = sorted((case for case in spare if case.judged is Judged.SAMPLED), key=_expense)
    functions = {line.function[1] for line in untimed if line.kind is Kind.IN_FUNCTION}
    values |= {
        (outline.module_name(file), name.rpartition(".")[2])
        for file, name in (line.function for line in untimed & change.accounts.settings)
    }
    names = functions | _users(change, values)
    tried = classes.likely_to_run(spare, names, _MOST_TRIED) if names else []
    if asking or any(line.compiled or line in traced for line in untimed):
        tried += [case for case in spare if case.compiles and case not in tried]
    candidates, added = tracer.reached(tried), dict[Case, Reach]()
    left: set[Hashable] = {*lines, *(name for _, name in values)}
    left |= {(line, _TIMED) for line in untimed} | {(line, _COMPILED) for line in asking}
    left -= covered

    def gain(case: Case) -> set[Hashable]:
        # Compiling takes minutes, which only a line that nothing else times is worth.
        found = left & _covers(case, candidates[case])
        return {need for need in found if not case.compiles or type(need) is tuple}

    while len(added) < _MOST_ADDED and (useful := list(filter(gain, candidates))):
        best = min(useful, key=lambda case: (_expense(case), -len(gain(case))))
        added[best] = candidates[best]
        left -= _covers(best, candidates[best])
    return added | {case: reach for case, reach in candidates.items() if reach.breaks}


def _covers(case: Case, reach: Reach) -> set[Hashable]:
    """What it runs or reads, and each line that it times, in a pair with how."""
    ways = (_TIMED, _COMPILED) if case.compiles else (_TIMED,)
    timed = ((line, way) for line in reach.timed for way in ways)
    return {*reach.reasons, *timed} if reach.runs else set()


def _asks_the_compiler(change: Change, line: Line) -> bool:
    """An eager timing runs such a line too, and takes the other branch."""
    if not line.compiled:
        return False
    rows = change.head.sources[line.function[0]].splitlines()
    return any(b"_compiling" in rows[number - 1] for number in line.numbers)


def _users(change: Change, values: set[tuple[str, str]]) -> set[str]:
    """The names of these values, and of the functions beside them that mention one."""
    found = {name for _, name in values}
    for file, text in change.head.sources.items():
        if names := [name for module, name in values if module == outline.module_name(file)]:
            for function, definition in outline.outline(text).functions.items():
                if any(repr(name) in code for name in names for code in definition.code):
                    found.add(function)
    return found


def _expense(case: Case) -> tuple[bool, ...]:
    return case.compiles, case.measure != "time", case.needs_whole_machine
