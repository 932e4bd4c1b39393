"""Which timings of the built-in suite run each function of TorchRL, and its share of their call.

scripts/record_weights.py writes the index from profiles of the newest release.
"""

import functools
import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from ..base.errors import BenchError, did_you_mean
from . import classes
from .catalog import Case

INDEX = Path(__file__).with_name("weights.json")


class Weight(NamedTuple):
    share: float
    """The function's share of the timed call. It is 0 if only the set-up runs the function."""
    seconds: float
    """What the case's set-up and one call take, roughly."""


@functools.cache
def _index() -> tuple[list[tuple[str, float]], dict[str, str]]:
    """The (timing, seconds) pairs, and for each `file:function` the timings that run it.

    Each of those is written `position:share`, with the share in thousandths.
    """
    stored = json.loads(INDEX.read_text())
    return list(stored["timings"].items()), stored["functions"]


def key(case: Case) -> str:
    return f"{classes.key(case)} {case.method}"


def write(found: Mapping[Case, tuple[float, Mapping[str, float]]]) -> None:
    """Writes the index from each timing's seconds and its shares by function."""
    functions: dict[str, list[str]] = {}
    for position, (_, shares) in enumerate(found.values()):
        for function, share in shares.items():
            entry = f"{position}:{max(1, round(1000 * share))}" if share else str(position)
            functions.setdefault(function, []).append(entry)
    stored = {
        "timings": {key(case): float(f"{seconds:.2g}") for case, (seconds, _) in found.items()},
        "functions": {name: " ".join(entries) for name, entries in sorted(functions.items())},
    }
    INDEX.write_text(json.dumps(stored, indent=0) + "\n")


def _weights(cases: Iterable[Case], is_wanted: Callable[[str, str], bool]) -> dict[Case, Weight]:
    """Each case's largest share in a wanted function. The cases with the largest come first."""
    (timings, functions), found = _index(), dict[str, Weight]()
    for function, entries in functions.items():
        for entry in entries.split() if is_wanted(*function.split(":")) else ():
            position, _, share = entry.partition(":")
            name, seconds = timings[int(position)]
            weight = Weight(int(share or 0) / 1000, seconds)
            found[name] = max(weight, found.get(name, weight))
    if not found:
        return {}
    weighed = ((case, found[name]) for case in cases if (name := key(case)) in found)
    return dict(sorted(weighed, key=lambda item: -item[1].share))


def of_function(cases: Iterable[Case], function: str) -> dict[Case, Weight]:
    """Each case's weight in a function. Only the qualified name must match, as files can move."""
    return _weights(cases, lambda _, name: name == function)


def running(cases: Iterable[Case], text: str) -> dict[Case, Weight]:
    """The timings that run `text`: a function, method, class, file, folder or `file:function`."""
    path, _, dotted = text.strip().rpartition(":")
    if not path and ("/" in dotted or dotted.endswith(".py")):
        path, dotted = dotted, ""
    # A path into a clone may have any prefix before torchrl/.
    path = path.rpartition("torchrl/")[2].strip("/").removeprefix("./")

    def is_wanted(file: str, name: str) -> bool:
        is_in_file = not path or f"/{path}/" in f"{file}/"
        return is_in_file and (not dotted or f".{dotted}." in f".{name}.")

    if not any(is_wanted(*function.split(":")) for function in _index()[1]):
        words = {word for f in _index()[1] for word in (*f.split(":"), f.rpartition(".")[2])}
        raise BenchError(
            f"No timing runs {text!r} in the newest release, outside its workers and threads."
            f"{did_you_mean(text, sorted(words))}"
        )
    return _weights(cases, is_wanted)
