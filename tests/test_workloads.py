"""Every workload, run for real on real releases."""

import re
from contextlib import contextmanager
from pathlib import Path

import pytest

from torchrl_bench.base import paths
from torchrl_bench.process import launcher
from torchrl_bench.suite import catalog

NEWEST, OLDEST = "v0.15.0", "v0.10.0"
ONE_COMPILED = "losses.DQN.time_compiled('backward', 'default', 'cpu')"
TIMED = [case for case in catalog.load(paths.SUITE) if case.measure == "time"]
# The oldest release needs every bridge. One case of a class is enough to cross them.
ONE_PER_CLASS = list(
    {c.benchmark: c for c in TIMED if "gate" in c.profiles and not c.cuda}.values()
)


@contextmanager
def worker(side, cuda=False):
    with side.worker(cuda) as process:
        process.call("site.addsitedir", str(Path(__file__).parent))
        yield process


@pytest.fixture(scope="module")
def newest(build_release):
    with launcher.launch(build_release(NEWEST), paths.SUITE) as side:
        yield side


@pytest.fixture(scope="module")
def oldest(build_release):
    with pytest.MonkeyPatch.context() as patch:
        # Its extension has other sources, and two more minutes of compiling would serve few cases.
        patch.setenv("CXX", "no-such-compiler")
        build = build_release(OLDEST)
    with launcher.launch(build, paths.SUITE) as side:
        yield side


def check(side, case):
    with worker(side, case.cuda) as process:
        return process.call("workload_checks.check", str(paths.SUITE), case.asv_id, timeout=1200)


def marked(case):
    usual = "gate" in case.profiles or case.name == ONE_COMPILED
    return pytest.param(case, id=case.name, marks=[] if usual else [pytest.mark.full])


@pytest.mark.parametrize("case", [marked(case) for case in TIMED if not case.cuda])
def test_output(newest, case):
    skipped = check(newest, case)
    if skipped and "could not be downloaded" in skipped:
        pytest.skip(skipped)
    assert skipped is None


@pytest.mark.parametrize("case", ONE_PER_CLASS, ids=lambda case: case.name)
def test_output_on_the_oldest_release(oldest, case):
    skipped = check(oldest, case)
    assert skipped is None or re.search("newer than this commit|native extension", skipped)


def test_output_on_cuda(newest, subtests):
    if not newest.build.runtime.has_gpu:
        pytest.skip("no GPU")
    for case in TIMED:
        if case.cuda and "gate" in case.profiles:
            with subtests.test(case.name):
                assert check(newest, case) is None


def test_a_cuda_case_starts_in_a_fresh_process_and_skips_without_a_gpu(newest):
    case = next(case for case in TIMED if case.cuda)
    assert check(newest, case) == (None if newest.build.runtime.has_gpu else "no GPU")


@pytest.mark.parametrize(
    "name",
    [
        "cuda_calls_end_with_a_synchronisation",
        "a_stray_not_implemented_error_is_no_skip",
        "a_used_subject_is_never_timed_again",
        "compiling_in_the_timed_region_fails",
        "only_the_stated_reasons_skip",
        "spawned_workers_import_our_suite",
    ],
)
def test_base_classes(newest, name):
    with worker(newest) as process:
        assert process.call(f"base_class_checks.{name}")
