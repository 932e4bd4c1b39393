"""Which functions and lines take most of the training programs' time, and of each family's."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ..base import table
from ..phrases import amounts
from ..phrases.causes import place
from ..worker.profiling.rows import Profile, Row
from ..worker.profiling.stack_sampling import Sample
from . import shares
from .profile import Profiled

_PROGRAMS = "programs"
_LEAST_SHARE = 0.005


def _with_syncs(rows: Profile, cases: Sequence[Profile]) -> list[Row]:
    """The rows, each with `calls` set to the most synchronisations that it has in one case."""
    for syncs in cases:
        for key, site in syncs.items():
            row = rows.setdefault(key, replace(site, own=0))
            row.calls = max(row.calls, site.calls)
    return list(rows.values())


def _syncs_by_line(found: Profiled) -> Profile:
    rows: Profile = {}
    for site in found.host_syncs.values():
        line = replace(site, name=site.function, calls=0)
        rows.setdefault(f"{site.file}:{site.line}", line).calls += site.calls
    return rows


def _table(title: str, rows: list[Row], count: int) -> list[str]:
    """After the largest shares come the lines that synchronise most, whatever their share."""
    largest = [r for r in sorted(rows, key=lambda r: -r.own)[:count] if r.own >= _LEAST_SHARE]
    waits = sorted((r for r in rows if r.calls and r not in largest), key=lambda r: -r.calls)
    cells = [
        [f"{r.own:5.1%}", f"{r.calls:g}" * bool(r.calls), r.name, place(r), r.source[:70]]
        for r in [*largest, *waits[: count // 3]]
    ]
    aligned = table.aligned([["share", "syncs", title], *cells])
    return ["", *(f"  {line}" for line in aligned)] * bool(cells)


def _family(name: str, cases: Sequence[Profiled], count: int) -> list[str]:
    taken = list[Sample]()
    for found in cases:
        whole = len(cases) * sum(sample.seconds for sample in found.samples.taken)
        taken += [s._replace(seconds=s.seconds / whole) for s in found.samples.taken if s.seconds]
    syncs = [_syncs_by_line(found) for found in cases]
    in_libraries = shares.by_line(taken, lambda sample: shares.nearest(sample, shares.LIBRARIES))
    functions = _with_syncs(
        shares.by_function(in_libraries.values()), [shares.by_function(s.values()) for s in syncs]
    )
    lines = _with_syncs(shares.by_line(taken, lambda s: shares.nearest(s, shares.TORCHRL)), syncs)
    packages = (f"{p} {share:.0%}" for p, share in shares.by_package(taken) if share >= 0.01)
    title = "The training programs" if name == _PROGRAMS else name
    return [
        f"\n{title}, {len(cases)} case{'s' * (len(cases) > 1)}: {', '.join(packages)}",
        *_table("function", functions, count),
        *_table("line of TorchRL", lines, count),
    ]


def lines(profiles: Sequence[Profiled], count: int) -> list[str]:
    """Tables of `count` rows by family. The training programs come first, with twice as many."""
    families = defaultdict(list)
    for found in sorted(profiles, key=lambda found: found.case.family != _PROGRAMS):
        families[found.case.family].append(found)
    commit = profiles[0].commit
    text = [
        commit.title,
        ", ".join(amounts.loaded(commit.versions)),
        "",
        "Shares are of CPU time, and each case of a family counts equally.",
        "A function's share includes torch and other packages under it, and it is shown at its",
        "costliest line. The share of a line of TorchRL includes tensordict too.",
        "Syncs are the most host synchronisations in one call of a case.",
    ]
    for name, cases in families.items():
        text += _family(name, cases, count * (1 + (name == _PROGRAMS)))
    return text
