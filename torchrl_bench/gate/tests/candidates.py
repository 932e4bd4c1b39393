"""Guesses from their sources which tests run some changed lines."""

import ast
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from pathlib import Path

from ...repo import outline
from ...repo.edits import Line
from ...repo.git import BENCHMARKS, TESTS, Repository
from ...repo.outline import Function, Sources

_MOST_FILES, _MOST_FUNCTIONS = 4, 120
"""Importing a file takes up to a second, on each side."""
OF_BASE = "_as_on_base.py"
"""Ends the name of a copy of base's file. Head's tests often use names that base lacks."""
_WORD = re.compile(r"[A-Za-z_]\w+")


@dataclass(frozen=True, eq=False)
class Candidate:
    """A test function, at any point of its parametrisation."""

    name: str
    """As pytest has it: FILE::CLASS::FUNCTION."""
    touched: bool
    relevance: Mapping[Function, float]
    """From 0 to 1: how plainly it names each changed function."""

    @property
    def is_benchmark(self) -> bool:
        return self.name.startswith(f"{BENCHMARKS}/")

    def names(self, functions: Iterable[Function]) -> bool:
        return any(self.relevance.get(function, 0) >= 0.5 for function in functions)

    def promise(self, left: Mapping[Function, float]) -> float:
        """`left` counts each function's lines that still need a test."""
        named = sum(self.relevance.get(function, 0) * math.sqrt(n) for function, n in left.items())
        likely = (named + 0.3 * bool(left)) * 4 if self.touched else named
        # Compiling takes longer than a test is given.
        return likely / 20 if "compil" in self.name.partition("::")[2].lower() else likely


def touched_lines(repo: Repository, base: str, head: str) -> dict[str, set[int]]:
    """Head's lines that the diff touches, by test file."""
    options = "-U0", "--no-color", "--no-ext-diff", "--no-prefix", "--diff-filter=d", "-M"
    files = (f":(glob){folder}/**/test_*.py" for folder in (TESTS, BENCHMARKS))
    diff = repo.git("-c", "core.quotePath=false", "diff", *options, base, head, "--", *files)
    found: dict[str, set[int]] = {}
    for part in re.split(r"(?m)^diff --git ", diff):
        if file := re.search(r"(?m)^\+\+\+ (.+\.py)\t?$", part):
            hunks = re.findall(r"(?m)^@@ \S+ \+(\d+)(?:,(\d+))?", part)
            spans = (range(int(first), int(first) + max(1, int(n or 1))) for first, n in hunks)
            found[file[1]] = set().union(*spans)
    return found


def export(repo: Repository, base: str, head: str, touched: Iterable[str], tree: Path) -> None:
    """Writes head's files without its package, and base's version of the touched tests."""
    repo.export(head, tree, without="torchrl")
    for file in touched:
        if file.startswith(f"{TESTS}/") and (text := repo.read(base, file)):
            (tree / (file[:-3] + OF_BASE)).write_text(text, encoding="utf-8")


def find(
    tree: Path, touched: Mapping[str, Set[int]], lines: Set[Line], sources: Sources
) -> list[Candidate]:
    """The benchmarks that the diff touches, and the likeliest tests. `tree` has head's files."""
    left = Counter(line.function for line in lines)
    files = [*(tree / TESTS).rglob("test_*.py"), *(tree / name for name in touched)]
    texts = {
        file.relative_to(tree).as_posix(): file.read_text(encoding="utf-8", errors="replace")
        for file in sorted(files)
        if file.is_file()
    }
    names = {function: _names(function, sources) for function in left}
    every = set[str]().union(*names.values())
    of_head = [text for file, text in texts.items() if not file.endswith(OF_BASE)]
    holders = {name: sum(name in text for text in of_head) for name in every}
    # A name that every file has, such as `forward`, tells little.
    weights = {
        function: {name: w / math.sqrt(holders[name]) for name, w in own.items() if holders[name]}
        for function, own in names.items()
    }

    def candidate(name: str, is_touched: bool, near: Set[str], far: Set[str]) -> Candidate:
        relevance = {
            function: sum(w * (1 if n in near else 0.3 * (n in far)) for n, w in own.items())
            / sum(own.values())
            for function, own in weights.items()
            if own
        }
        return Candidate(name, is_touched, relevance)

    def of_file(file: str) -> float:
        named = {name for name in every if name in texts[file]}
        whole = candidate(file, file in touched, named, set())
        often = sum(texts[file].count(name) / holders[name] for name in named)
        return whole.promise(left) * math.log(2 + often)

    benchmarks = [file for file in texts if file.startswith(f"{BENCHMARKS}/")]
    ranks = {f: of_file(f) for f in texts if f not in benchmarks and not f.endswith(OF_BASE)}
    likely = sorted(filter(ranks.get, ranks), key=lambda file: -ranks[file])[:_MOST_FILES]
    likely += [copy for file in likely if (copy := file[:-3] + OF_BASE) in texts]
    found = [
        candidate(name, not touched.get(file, set()).isdisjoint(span), near, far)
        for file in (*benchmarks, *likely)
        for name, span, near, far in _tests(file, texts[file])
    ]
    tests = [c for c in found if c.promise(left) and not c.is_benchmark]
    tests.sort(key=lambda c: -c.promise(left))
    return [c for c in found if c.is_benchmark and c.touched] + tests[:_MOST_FUNCTIONS]


def _names(function: Function, sources: Sources) -> dict[str, float]:
    """What a test of the function would mention, with weights. Tests seldom name private code."""
    file, qualified = function
    names = dict.fromkeys(qualified.split("."), 1.0)
    if qualified.startswith("_") or "." not in qualified:
        own = repr(qualified.partition(".")[0])
        for caller, definition in outline.outline(sources[file]).functions.items():
            if any(own in code for code in definition.code):
                names.setdefault(caller.partition(".")[0], 0.5)
    return {name: weight for name, weight in names.items() if not name.startswith("__")}


def _tests(file: str, text: str) -> Iterator[tuple[str, range, set[str], set[str]]]:
    """Each test's id and lines, the words in it, and those of the helpers that it names."""
    try:
        body = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError):
        return
    rows = text.split("\n")

    def span(node: outline.FUNCTION | ast.ClassDef) -> range:
        first = min(part.lineno for part in (node, *node.decorator_list))
        return range(first, (node.end_lineno or first) + 1)

    def words(node: outline.FUNCTION | ast.ClassDef) -> set[str]:
        return set(_WORD.findall("\n".join(rows[span(node).start - 1 : span(node).stop - 1])))

    def within(
        prefix: str, nodes: list[ast.stmt], outer: Mapping[str, set[str]]
    ) -> Iterator[tuple[str, range, set[str], set[str]]]:
        parts = [node for node in nodes if isinstance(node, outline.FUNCTION | ast.ClassDef)]
        known = {**outer, **{node.name: words(node) for node in parts}}
        for node in parts:
            name, own = f"{prefix}::{node.name}", known[node.name]
            if isinstance(node, ast.ClassDef):
                yield from within(name, node.body, {**known, "self": own})
            elif node.name.startswith("test"):
                helpers = (known[word] for word in own & known.keys() - {"self"})
                yield name, span(node), own.union(*helpers), known.get("self", set())

    yield from within(file, body, {})
