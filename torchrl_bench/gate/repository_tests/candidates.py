"""Guesses from their sources which tests run some changed lines."""

import ast
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, replace
from pathlib import Path

from ...repo import outline
from ...repo.edits import Line
from ...repo.git import BENCHMARKS, LARGE_BYTES, TESTS, Repository
from ...repo.outline import Function, Sources

_MOST_FILES, _MOST_FUNCTIONS = 4, 120
"""Importing a file takes up to a second, on each side."""
OF_BASE = "_as_on_base.py"
"""The suffix of a copy of base's test file. Head's tests often use names that base lacks."""
_WORD = re.compile(r"[A-Za-z_]\w+")
_CLASS = re.compile(r"(?m)^class (\w+)\(([^)]*)\)")


@dataclass(frozen=True, eq=False)
class Candidate:
    """A test function, at any point of its parametrisation."""

    name: str
    """pytest's id: FILE::CLASS::FUNCTION."""
    touched: bool
    mentions: Mapping[Function, float]
    """The changed functions that the test may run, each weighted by the names that it mentions."""

    @property
    def is_benchmark(self) -> bool:
        return self.name.startswith(f"{BENCHMARKS}/")

    def weight(self, functions: Iterable[Function]) -> float:
        return sum(self.mentions.get(function, 0) for function in functions)


def own_name(name: str) -> str:
    """The id of a test, whichever commit's version it is."""
    return name.replace(f"{OF_BASE}::", ".py::", 1)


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
    large, of_tests = set[str](), list[Path]()

    def is_small(file: str, size: int) -> bool:
        if file.startswith("torchrl/"):
            return False
        if size >= LARGE_BYTES and not file.endswith(".py"):
            large.add(file)
        elif file.startswith((f"{TESTS}/", f"{BENCHMARKS}/")):
            of_tests.append(tree / file)
        return file not in large

    repo.export(head, tree, is_small)
    # A video or a checkpoint is worth copying only if a test names it.
    texts = (file.read_bytes() for file in of_tests if large and file.is_file())
    names = {file: os.fsencode(Path(file).name) for file in large}
    if named := {file for text in texts for file, name in names.items() if name in text}:
        repo.export(head, tree, lambda file, _: file in named)
    for file in touched:
        if file.startswith(f"{TESTS}/") and (text := repo.read(base, file)):
            (tree / (file[:-3] + OF_BASE)).write_text(text, encoding="utf-8")


def find(
    tree: Path, touched: Mapping[str, Set[int]], lines: Set[Line], sources: Sources
) -> list[Candidate]:
    """The benchmarks that the diff touches, and the likeliest tests. `tree` has head's files."""
    functions = {line.function for line in lines}
    files = [*(tree / TESTS).rglob("test_*.py"), *(tree / name for name in touched)]
    texts = {
        file.relative_to(tree).as_posix(): file.read_text(encoding="utf-8", errors="replace")
        for file in sorted(files)
        if file.is_file()
    }
    benchmarks = [file for file in texts if file.startswith(f"{BENCHMARKS}/")]
    others = [file for file in texts if file not in benchmarks and not file.endswith(OF_BASE)]
    subclasses = _subclasses(sources)
    ways = {function: _ways_in(function, sources, subclasses) for function in functions}
    every = {name for f, names in ways.items() for name in (*names, *f[1].split("."))}
    uses = {file: +Counter({name: texts[file].count(name) for name in every}) for file in others}
    holders = Counter(name for file in others for name in uses[file])
    # A method's own name is too weak a hint, unless no test names a class that has the method.
    ways = {f: names & holders.keys() or set(f[1].split(".")) for f, names in ways.items()}
    spread = {f: sum(not ways[f].isdisjoint(uses[file]) for file in others) for f in ways}

    def mentions(counts: Counter[str]) -> dict[Function, float]:
        """Weighs each function by these names. Common names, such as `forward`, count little."""
        return {
            function: max(counts[name] for name in present) / max(1, spread[function])
            + sum(counts[name] / holders[name] for name in function[1].split(".") if holders[name])
            for function, names in ways.items()
            if (present := names & counts.keys())
        }

    ranks = {file: (file in touched, sum(mentions(uses[file]).values())) for file in others}
    likely = sorted((f for f in others if any(ranks[f])), key=ranks.__getitem__, reverse=True)
    likely = likely[:_MOST_FILES]
    likely += [copy for file in likely if (copy := file[:-3] + OF_BASE) in texts]
    found = [
        Candidate(name, not touched.get(file, set()).isdisjoint(span), mentions(Counter(named)))
        for file in (*benchmarks, *likely)
        for name, span, named in _tests(file, texts[file])
    ]
    edited = {c.name for c in found if c.touched}
    found = [replace(c, touched=own_name(c.name) in edited) for c in found]
    tests = [c for c in found if functions and (c.touched or c.mentions) and not c.is_benchmark]
    tests.sort(key=lambda c: (c.touched, c.weight(functions)), reverse=True)
    return [c for c in found if c.is_benchmark and c.touched] + tests[:_MOST_FUNCTIONS]


def _subclasses(sources: Sources) -> dict[str, set[str]]:
    found = defaultdict[str, set[str]](set)
    for text in sources.values():
        for name, bases in _CLASS.findall(text.decode(errors="replace")):
            for base in _WORD.findall(bases):
                found[base].add(name)
    return found


def _ways_in(function: Function, sources: Sources, subclasses: Mapping[str, set[str]]) -> set[str]:
    """The names through which a test may reach the function.

    They are its own or its class's, those of their users in its file, and those of subclasses.
    """
    owner = function[1].partition(".")[0]
    names = {owner}
    for caller, definition in outline.outline(sources[function[0]]).functions.items():
        if any(repr(owner) in code for code in definition.code):
            names.add(caller.partition(".")[0])
    waiting = list(names)
    while waiting:
        heirs = subclasses.get(waiting.pop(), set()) - names
        names |= heirs
        waiting += heirs
    return names


def _tests(file: str, text: str) -> Iterator[tuple[str, range, set[str]]]:
    """Each test's id and lines, and the words in it and in the helpers that it names."""
    try:
        body = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError):
        return
    rows = text.split("\n")

    def span(node: outline.FUNCTION | ast.ClassDef) -> range:
        first = min(part.lineno for part in (node, *node.decorator_list))
        return range(first, (node.end_lineno or first) + 1)

    def words(lines: Iterable[int]) -> set[str]:
        return set(_WORD.findall("\n".join(rows[number - 1] for number in lines)))

    def within(
        prefix: str, nodes: list[ast.stmt], outer: Mapping[str, set[str]], shared: Set[str]
    ) -> Iterator[tuple[str, range, set[str]]]:
        parts = [node for node in nodes if isinstance(node, outline.FUNCTION | ast.ClassDef)]
        known = {**outer, **{node.name: words(span(node)) for node in parts}}
        for node in parts:
            name = f"{prefix}::{node.name}"
            if isinstance(node, ast.ClassDef):
                methods = (span(part) for part in node.body if isinstance(part, outline.FUNCTION))
                around = words(set(span(node)).difference(*methods)) - {node.name}
                yield from within(name, node.body, known, around)
            elif node.name.startswith("test"):
                named, new = set[str](), {node.name, *shared, "setUp", "setup_method"}
                while new:
                    named |= new
                    new = set[str]().union(*(known.get(word, ()) for word in new)) - named
                yield name, span(node), named

    yield from within(file, body, {}, set())
