"""Parses a source file into digests and statements, and caches the result.

Run as a program, this module fills the cache. Its arguments are the cache's folder and the files.
"""

import ast
import functools
import gc
import hashlib
import os
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from ...base import paths, shell, store
from ...repo import effects, outline
from ...repo.outline import TOP_LEVEL
from ...worker.graph_hash import short
from ...worker.tracing import import_effects

_BYTES_FOR_A_PROCESS = 1_000_000
"""The least source for a process of its own. Parsing it takes several times Python's start-up."""


class File(NamedTuple):
    code: dict[str, tuple[str, list[tuple[int, int]]]]
    """By qualified name: a function's digest, and the first and last line of each statement."""
    defined: list[str]
    """The qualified name of each `def` and `class`."""
    effects: list[import_effects.Statement]
    flows: list[tuple[list[str], list[str]]]
    """`effects` and `flows` are as in repo/effects.py."""


_FILE = TypeAdapter(File)


@functools.cache
def makers() -> str:
    """A digest of the code that parses."""
    others = (paths.WORKER / "graph_hash.py", paths.WORKER / "tracing/import_effects.py")
    code = [*paths.PACKAGE.glob("repo/*.py"), *others, Path(__file__).resolve()]
    return store.key(store.digest(paths.PACKAGE, code), sys.version_info[:2])


def files(build: Path, sources: Mapping[str, bytes], known: dict[bytes, File]) -> dict[str, File]:
    """Parses each Python file of a build. `known` caches them by text, and is updated."""
    cache = store.folder("traces", makers(), Path.touch)
    texts = {name: text for name, text in sources.items() if name.endswith(".py")}
    new = {name: text for name, text in texts.items() if text not in known}
    stored = {text: store.load(_place(text, cache), _FILE) for text in new.values()}
    missing = [name for name, text in new.items() if not stored[text]]
    size, cores = sum(len(new[name]) for name in missing), len(os.sched_getaffinity(0))
    if (count := min(cores, size // _BYTES_FOR_A_PROCESS)) > 1:
        missing.sort(key=lambda name: len(new[name]))
        _parse_at_once([[build / name for name in missing[n::count]] for n in range(count)], cache)
    known |= {text: found or _file(text, cache) for text, found in stored.items()}
    return {name: known[text] for name, text in texts.items()}


def _parse_at_once(shares: list[list[Path]], cache: Path) -> None:
    """Parses each share in its own process. The caller parses whatever fails, and reports it."""
    command = [*shell.python_module(sys.executable, __name__), cache]
    # Daemons, so that an interruption does not wait for them.
    threads = [
        threading.Thread(target=shell.tethered, args=([*command, *share],), daemon=True)
        for share in shares
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def _place(text: bytes, cache: Path) -> Path:
    return cache / hashlib.sha256(text).hexdigest()[:24]


def _file(text: bytes, cache: Path) -> File:
    if known := store.load(stored := _place(text, cache), _FILE):
        return known
    parsed = outline.outline(text)
    found = File(
        {TOP_LEVEL: (short(list(map(ast.dump, parsed.top_level))), [])},
        [
            d.name
            for d in effects.declarations(parsed)
            if isinstance(d.statement.node, ast.ClassDef)
        ],
        [
            import_effects.Statement(*e._replace(code=short(e.code)))
            for e in effects.effects(parsed)
        ],
        list(effects.flows(parsed)),
    )
    for name, definition in parsed.functions.items():
        spans = [(s.lines.start, s.lines.stop - 1) for s in definition.statements]
        found.code[name] = short(definition.code), spans
        found.defined.extend([name] * len(definition.nodes))
    store.save(stored, _FILE, found)
    return found


# The cache's name differs from `makers()` if this Python has imported another copy of the tool.
if __name__ == "__main__" and Path(sys.argv[1]).name == makers():
    # Syntax trees have no cycles, and a collection would go through all their nodes.
    gc.disable()
    for name in sys.argv[2:]:
        _file(Path(name).read_bytes(), Path(sys.argv[1]))
