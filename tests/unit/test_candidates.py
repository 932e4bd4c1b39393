"""Which of the repository's tests are tried for a changed line, and in what order."""

import math
from types import SimpleNamespace

import pytest
from conftest import Checkout

from torchrl_bench.gate.repository_tests import candidates, search
from torchrl_bench.gate.repository_tests.candidates import Candidate
from torchrl_bench.measure.sides.process_pair import Side
from torchrl_bench.repo.edits import Line
from torchrl_bench.worker.kinds.held_session import Listing
from torchrl_bench.worker.tracing.probed_test import COMPILES

STEP = "torchrl/a.py", "_Base.step"
LINES = {Line(STEP, range(2, 3), False)}
SOURCES = {
    "torchrl/a.py": b"class _Base:\n def step(self): pass\ndef make(): return _Base()\n",
    "torchrl/b.py": b"class Child(a._Base): pass\nclass Grandchild(\n Child,\n): pass\n",
}
TESTS = """
def test_touched(): pass
def test_only_the_method(): Other().step()
def test_user(): make()
def test_subclass(): Grandchild().step()
def inner(): return Child()
def outer(): return inner()
def test_helpers(): outer()
class TestShared:
    kind = Child
    def test_attribute(self): self.kind()
"""


def test_a_test_must_be_touched_or_name_a_way_to_the_function(tmp_path):
    (tmp_path / "test").mkdir()
    (tmp_path / "test/test_a.py").write_text(TESTS)
    found = candidates.find(tmp_path, {"test/test_a.py": {2}}, LINES, SOURCES)
    names = [test.name.rpartition("::test_")[2] for test in found]
    assert names[:2] == ["touched", "subclass"]
    assert set(names[2:]) == {"user", "helpers", "attribute"}


def test_the_search_gives_each_a_turn_and_ends_when_the_rest_are_hopeless():
    weights = {"f.py::weak": 1, "f.py::strong": 2, "f.py::skipped": 3, "f_as_on_base.py::weak": 4}
    tests = [Candidate(name, False, {STEP: weight}) for name, weight in weights.items()]
    ids = [f"{name}[{point}]" for name in weights for point in range(8)]
    found = search.Search(SimpleNamespace(was_there=bool), tests, LINES, 0)
    found._list(Listing(ids, {}, set(), "", {name: "No GPU" for name in ids if "skip" in name}))
    order = [test.name for test, _ in iter(found._next, None)]
    assert order == ["f.py::strong", "f.py::weak"] * 3
    assert list(found.left_out.values()) == ["No GPU"]


def searching(answers, *tests):
    """Runs a search whose probes answer by side, point and whether it may compile."""
    edits = SimpleNamespace(lines=LINES)
    change = SimpleNamespace(base=None, edits=edits, was_there=bool, lines_run=lambda _, ran: ran)
    found, asked = search.Search(change, tests, LINES, math.inf), []
    listing = Listing([f"{test.name}[{n}]" for test in tests for n in range(3)], {}, set(), "")

    def probe(name, sides, side, limit, may_compile=True):
        asked.append((side.value, name.partition("::")[2], may_compile))
        return answers(*asked[-1])

    found._probe = probe
    launcher = SimpleNamespace(template=SimpleNamespace(call=lambda _: listing))
    found.work(dict.fromkeys(Side, launcher))
    return found, asked


def ran(lines, seconds=0.1):
    return search.Run(seconds, seconds, seconds, False, lines)


@pytest.fixture
def plain_traces(monkeypatch):
    monkeypatch.setattr(search.footprints, "of_trace", lambda *_: None)


@pytest.mark.parametrize(("others_lines", "compared_by"), [(LINES, "plain"), (set(), "compiled")])
def test_a_test_may_compile_only_for_a_function_that_no_other_enters(
    plain_traces, others_lines, compared_by
):
    def answers(side, name, may_compile):
        if name.startswith("plain"):
            return ran(others_lines)
        return ran(LINES) if may_compile else COMPILES

    tests = Candidate("f.py::compiled", True, {STEP: 1}), Candidate("f.py::plain", False, {STEP: 1})
    found, _ = searching(answers, *tests)
    assert [test.name for test in found.tried] == [f"f.py::{compared_by}[0]"]
    assert ("f.py::compiled[0]" in found.left_out) == (compared_by == "plain")


def test_a_test_that_compiles_on_head_alone_is_compared(plain_traces):
    def answers(side, name, may_compile):
        return ran(set()) if side == "base" else ran(set(), 3) if may_compile else COMPILES

    found, _ = searching(answers, Candidate("f.py::a", False, {STEP: 1}))
    assert found.tried[0].is_suspect


@pytest.mark.parametrize(("seconds", "points"), [(0.1, 3), (1, 1)])
def test_a_slow_test_that_runs_nothing_new_gets_no_other_point(seconds, points):
    _, asked = searching(lambda *_: ran(set(), seconds), Candidate("f.py::a", False, {STEP: 1}))
    assert len(asked) == points


def test_bases_version_is_tried_as_soon_as_base_cannot_run_heads(plain_traces):
    def answers(side, *_):
        return on_base.pop(0) if side == "base" else ran(LINES)

    on_base = ["TypeError", ran(LINES)]
    names = "f.py::a", "f.py::b", "f_as_on_base.py::a"
    found, _ = searching(answers, *(Candidate(n, False, {STEP: 3 - names.index(n)}) for n in names))
    assert [test.name for test in found.tried] == ["f.py::a[0]", "f_as_on_base.py::a[0]"]


def test_a_large_file_is_exported_only_if_a_test_names_it(tmp_path, monkeypatch):
    (checkout := Checkout(tmp_path / "repo")).path.mkdir()
    checkout.start([])
    monkeypatch.setattr(candidates, "LARGE_BYTES", 100)
    for name in "docs/film.mp4", "data/weights.pt":
        checkout.write(name, "x" * 100)
    checkout.write("test/test_a.py", "load('weights.pt')")
    head = checkout.save("Large files")
    candidates.export(checkout, head, head, [], tree := tmp_path / "tree")
    assert (tree / "data/weights.pt").exists() and not (tree / "docs/film.mp4").exists()
