"""Profiles both sides of a changed case, in turns, to say what grew or shrank."""

from ..suite.catalog import Case
from . import causes, pair
from .causes import Causes, Diff, Profile
from .pair import Duo, Side, Sides

_BLOCK_SECONDS = 0.005
_SECONDS = 0.25


def explain(case: Case, sides: Sides, first: Side, faster: bool) -> Causes:
    diff = Diff(sides[Side.BASE].build.path, sides[Side.HEAD].build.path)
    with pair.set_up(case, sides, first) as duo:
        if case.measure == "track" and not all(duo.in_turn("inside.paired_case.has_call").values()):
            return Causes(note="This figure has no call to profile.")
        number, per_call = pair.calls_per_block(duo, _BLOCK_SECONDS)
        blocks = max(5, min(30, round(_SECONDS / (number * per_call))))
        functions = _profiles(duo, "functions", number, blocks)
        # The first block pays for imports.
        operators = _profiles(duo, "operators", number, 1 + max(3, blocks // 4))[1:]
    notes = [
        f"Profiling stopped on {side}: {error.splitlines()[-1]}"
        for side, error in duo.errors.items()
    ]
    if case.multiprocess:
        notes.append("Only the main process is profiled: the time of its workers shows as waiting.")
    memory = case.unit == "bytes"
    if faster:
        functions, operators = ([both[::-1] for both in kind] for kind in (functions, operators))
    found = Causes(
        causes.changed(functions, diff) if memory else causes.grown(functions, diff),
        causes.grown(operators, diff, by_bytes=memory),
        " ".join(notes),
    )
    return found.mirrored() if faster else found


def _profiles(duo: Duo, kind: str, number: int, blocks: int) -> list[tuple[Profile, Profile]]:
    profiles = []
    for _ in range(blocks):
        answers = duo.in_turn(f"inside.profiles.{kind}", number)
        if not duo.whole:
            break
        profiles.append((answers[Side.BASE], answers[Side.HEAD]))
    return profiles
