"""Memory and time grow no faster than the job."""

import random
import tracemalloc

import pytest
from conftest import Checkout

from torchrl_bench.base import seals
from torchrl_bench.gate.repository_tests import candidates
from torchrl_bench.repo import alignment, edits, outline


def test_no_large_file_is_held_in_memory(tmp_path):
    (checkout := Checkout(tmp_path / "repo")).path.mkdir()
    checkout.start([])
    size = 20_000_000
    for name in "test/film.mp4", "test/unused.mp4", "torchrl/weights.pt":
        checkout.write(name, "x" * size)
    checkout.write("test/test_a.py", "load('film.mp4')")
    head = checkout.save("Large files")
    tracemalloc.start()
    try:
        candidates.export(checkout, head, head, [], tree := tmp_path / "tree")
        seals.of(tree, "builds")
        before = outline.sources(checkout.path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < size / 4
    assert (tree / "test/film.mp4").stat().st_size == size
    assert not (tree / "test/unused.mp4").exists()
    checkout.write("torchrl/weights.pt", "x" * (size - 1) + "y")
    (line,) = edits.between(before, outline.sources(checkout.path)).other_lines
    assert line.function[0] == "torchrl/weights.pt"


@pytest.mark.parametrize(("start", "indent"), [("def f(x):", "    "), ("x = 0", "")])
def test_edits_among_thousands_of_like_statements_are_found_exactly(monkeypatch, start, indent):
    # It would take minutes.
    monkeypatch.delattr(alignment.difflib, "SequenceMatcher")
    edited = {2, 1000, 2001}

    def source(changed):
        rows = (f"{indent}x += {1 + (number in changed)}" for number in range(2, 2002))
        return {"torchrl/a.py": "\n".join([start, *rows]).encode()}

    found = edits.between(source(()), source(edited))
    assert {line.numbers.start for line in found.lines | found.other_lines} == edited


@pytest.mark.parametrize("lengths", [(0, 300), (300, 0), (300, 320), (30, 20)])
def test_the_differences_turn_one_sequence_into_the_other(lengths):
    old, new = (random.Random(length).choices("abc", k=length) for length in lengths)
    for removed, put in reversed(alignment.differences(old, new)):
        old[removed.start : removed.stop] = new[put.start : put.stop]
    assert old == new
