"""Which traces the cache keeps, and what a trace waits for."""

from types import SimpleNamespace

import pytest

from torchrl_bench.measure.tracing.footprints import Footprints, is_worth_keeping
from torchrl_bench.worker.running.paired_case import Skip
from torchrl_bench.worker.tracing.recording import Awaited, Trace


@pytest.mark.parametrize(
    ("failure", "kept"),
    [
        ("", True),
        ("Traceback:\n  File x\nTypeError: no such argument", True),
        ("FileNotFoundError: data", False),
        ("RuntimeError: out of memory", False),
        ("OSError: no device\n\nDuring handling:\nAttributeError: closed", False),
        ("Traceback:\n  File x\nNameError: name 'math' is not defined", False),
        ("TypeError: printed\nThe process died (signal 9).", False),
        ("No answer within 120 s: it hangs.", False),
    ],
)
def test_only_a_fault_of_the_code_is_remembered(failure, kept):
    assert is_worth_keeping(Trace(failure=failure)) == kept


def test_a_footprint_that_another_node_has_just_removed_is_absent(tmp_path):
    cache, case = Footprints(tmp_path, None), SimpleNamespace(name="a", version="1")
    cache._folder_of(case).mkdir()
    (cache._folder_of(case) / "gone").symlink_to("nowhere")
    assert cache.get(case) is None


def test_only_a_skip_for_the_commit_s_age_is_remembered():
    assert is_worth_keeping(Trace(skip=Skip("too old", absent_api=True)))
    assert not is_worth_keeping(Trace(skip=Skip("no simulator")))


@pytest.mark.parametrize(
    ("function", "timed", "waits"),
    [
        (range(10, 20), {"a.py": {10, 19}}, True),
        (range(10, 20), {"a.py": {10, 15}}, False),
        (range(10, 20), {"a.py": {3}, "b.py": {10}}, False),
        (None, {}, True),
        (None, {"a.py": {14}}, False),
    ],
)
def test_a_trace_waits_for_a_changed_line_of_a_function_that_it_times(function, timed, waits):
    assert Awaited("a.py", range(14, 16), function).is_missing(timed) == waits
