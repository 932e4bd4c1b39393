"""Every workload, run for real on real releases."""

import re
from contextlib import contextmanager
from pathlib import Path

import pytest

from torchrl_bench.base import paths
from torchrl_bench.process import launcher
from torchrl_bench.process.processes import ProcessFailure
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
        process.call_named("site.addsitedir", str(Path(__file__).parents[1]))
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


def check(side, case, how="check"):
    with worker(side, case.cuda and how == "check") as process:
        return process.call_named(
            f"workload_checks.{how}", str(paths.SUITE), case.asv_id, timeout=1200
        )


def marked(case):
    usual = "gate" in case.profiles or case.name == ONE_COMPILED
    return pytest.param(case, id=case.name, marks=[] if usual else [pytest.mark.full])


@pytest.mark.parametrize("case", [marked(case) for case in TIMED if not case.cuda])
def test_output(newest, case):
    skipped = check(newest, case)
    # The managed environment has no torchvision, Pillow or h5py.
    if skipped and re.search("could not be downloaded|package (torchvision|PIL|h5py) ", skipped):
        pytest.skip(skipped)
    assert skipped is None


def with_options():
    """For each value of each class, one case. Larger sizes repeat the same options."""
    seen, words = set(), r"'(memmap|compiled|stale|cold)'|True"
    tables = r"Option|_options|Cache|SampleUnit|recurrent\.|_loads|_samplers"
    for case in TIMED:
        values = {
            (case.benchmark, n, value) for n, value in enumerate(case.params) if value[0] in "'T"
        }
        if not case.cuda and re.search(f"{words}|{tables}", case.name) and values - seen:
            seen |= values
            usual = "gate" in case.profiles and re.search("Option|_options", case.name)
            yield pytest.param(case, id=case.name, marks=[] if usual else [pytest.mark.full])


@pytest.mark.parametrize("case", list(with_options()))
def test_an_option_changes_the_check_or_the_lines_of_a_call(newest, case):
    def ask(name, *more):
        with worker(newest) as process:
            return process.call_named(f"option_checks.{name}", str(paths.SUITE), case.asv_id, *more)

    for position in ask("options_of"):
        if (without := ask("lines_of_calls", position)) is not None:
            assert without != ask("lines_of_calls"), f"{case.params[position]} changes nothing"


# Figures whose work no timing shares. test_figures.py plants faults in `Peak` and `Growth`.
UNTIMED = [
    case
    for case in catalog.load(paths.SUITE)
    if re.match(r"memory\.(Growth|Peak)Of|envs_batched\.ParentThreads", case.name) and not case.cuda
]


@pytest.mark.parametrize("case", [marked(case) for case in UNTIMED])
def test_output_of_untimed_work(newest, case):
    skipped = check(newest, case)
    if skipped and re.search("cannot measure memory|needs glibc", skipped):
        pytest.skip(skipped)
    assert skipped is None


@pytest.mark.parametrize("case", ONE_PER_CLASS, ids=lambda case: case.name)
def test_output_on_the_oldest_release(oldest, case):
    skipped = check(oldest, case)
    assert skipped is None or re.search("(newer than|not in) this commit|native extension", skipped)


# By torch.cuda.set_sync_debug_mode, with TorchRL 0.15.0 and torch 2.11.
SYNCS_ON_AN_H100 = {
    "losses.DQN.track_host_syncs('backward', 'cpu')": 0,
    "losses.ClipPPO.track_host_syncs('backward', 'cpu')": 4,
    "estimators.Returns.track_host_syncs('gae', 'vectorised', 'cpu')": 6,
    "losses.SAC.track_host_syncs('backward', 'cpu')": 8,
    "losses.REDQ.track_host_syncs('backward', 'cpu')": 18,
    "losses.CQL.track_host_syncs('backward', 'cpu')": 20,
    "envs.Cheetah.track_host_syncs('plain', 100, 'cpu')": 301,
    "replay.Populate.track_host_syncs('list', 'random', 'cpu')": 400,
}


def test_host_syncs_counted_on_the_cpu_are_those_of_an_h100(newest):
    counted = {}
    for case in catalog.load(paths.SUITE):
        if case.name in SYNCS_ON_AN_H100:
            with worker(newest) as process:
                arguments = (str(paths.SUITE), case.asv_id)
                counted[case.name] = process.call_named("workload_checks.host_syncs", *arguments)
    assert counted == SYNCS_ON_AN_H100


@pytest.mark.parametrize(
    "name",
    [
        "operations_wait_as_on_a_gpu",
        "mixed_devices_are_refused",
        "a_site_names_its_line",
        "a_case_that_cannot_pretend_has_no_count",
        "torchs_own_reports_are_counted",
    ],
)
def test_pretend_gpu(newest, name):
    with worker(newest) as process:
        assert process.call_named(f"pretend_gpu_checks.{name}")


# Workers and threads do not share the pretend GPU. It has no compiled code (which torch's scan
# needs), Triton, autocast, random generator or pinned memory.
ON_PRETEND_GPU = [
    case
    for case in TIMED
    if case.cuda and not case.multiprocess and case.family != "llm"
    if not re.search("compiled|cudagraph|scan'|triton|autocast|_seeded|pin_memory", case.name)
]


def marked_by_cost(case):
    """The modes make these cases several times slower."""
    slow = re.search(
        r"Cheetah.*'(serial|step_counter)'|'td.*'looped'|eager\('forward|'list'", case.name
    )
    return pytest.param(case, id=case.name, marks=pytest.mark.full) if slow else marked(case)


@pytest.mark.parametrize("case", [marked_by_cost(case) for case in ON_PRETEND_GPU])
def test_output_on_the_pretend_gpu(newest, case):
    if "priorit" in case.name.lower():
        if newest.subject.runtime.has_gpu:
            pytest.skip("its priorities would be on the real GPU")
        reasons = (None, "the native extension was built without its CUDA part: install nvcc")
    else:
        reasons = (None, "the optional package torchvision is not installed")
    assert check(newest, case, "check_on_pretend_gpu") in reasons


def test_the_pretend_gpu_refuses_networks_left_on_the_cpu(newest):
    case = next(case for case in ON_PRETEND_GPU if case.name.startswith("estimators_modules."))
    with pytest.raises(ProcessFailure, match=r"mm.* both cuda:0 and the CPU"):
        check(newest, case, "check_with_networks_left_on_the_cpu")


def test_figures_of_a_gpu_are_cases_only_where_they_can_be_taken():
    cases = catalog.load(paths.SUITE)
    on_gpu = [case for case in cases if re.search("track_(kernel|gpu)_", case.name)]
    assert on_gpu and all(case.cuda for case in on_gpu)
    assert all(case.cuda for case in cases if case.family == "gpu")
    syncs = [case.name for case in cases if case.method == "track_host_syncs"]
    assert all(re.search("'cpu'|'cuda'", name) and "memmap" not in name for name in syncs)


def test_output_on_cuda(newest, subtests):
    if not newest.subject.runtime.has_gpu:
        pytest.skip("no GPU")
    for case in TIMED:
        if case.cuda and "gate" in case.profiles:
            with subtests.test(case.name):
                assert check(newest, case) is None


def test_a_cuda_case_starts_in_a_fresh_process_and_skips_without_a_gpu(newest):
    case = next(case for case in TIMED if case.cuda)
    assert check(newest, case) == (None if newest.subject.runtime.has_gpu else "no GPU")


@pytest.mark.parametrize(
    "name",
    [
        "cuda_calls_end_with_a_synchronisation",
        "a_stray_not_implemented_error_is_no_skip",
        "a_used_subject_is_never_timed_again",
        "compiling_in_the_timed_region_fails",
        "only_the_stated_reasons_skip",
        "pre_releases_come_before_their_release",
        "an_old_commit_skips_what_it_lacks",
        "a_missing_name_skips_on_any_commit",
        "peakmem_is_the_workloads_own",
        "memory_cases_work_on_an_old_glibc",
        "tensors_count_where_malloc_does_not_hold_them",
        "an_objects_size_has_each_storage_once",
        "memory_cases_skip_where_the_kernel_cannot_measure",
        "the_gpu_memory_of_workers_counts",
        "memory_cases_run_on_the_pretend_gpu",
        "cuda_graphs_start_a_step_with_each_call",
        "gpu_activity_is_read_from_the_profile",
        "kernels_count_once_under_the_profilers_overhead",
        "backward_is_counted_on_the_calling_thread",
        "the_import_case_counts_waiting_and_takes_the_commit",
        "spawned_workers_import_our_suite",
    ],
)
def test_base_classes(newest, name):
    with worker(newest) as process:
        assert process.call_named(f"base_class_checks.{name}")
