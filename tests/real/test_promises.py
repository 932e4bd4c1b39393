"""What release bbcc21e documented of benchmarks/support. See tests/promises.py."""

from promises import documented_cases, recorded

from torchrl_bench.suite import catalog


def test_the_documented_example_classes_and_helpers_work(project):
    assert documented_cases(project) == recorded("documented-cases")
    cases = {case.method: case for case in catalog.load(project.root / "benchmarks")}
    noisy, exact = cases["track_noisy"], cases["track_own_grid"]
    assert (noisy.judged, noisy.unit, exact.judged, exact.floor) == ("sampled", "bytes", "exact", 3)
    wide = {case.name for case in catalog.load(project.root / "benchmarks") if case.multiprocess}
    assert "extra.Figures.time_it(2)" in wide and "extra.Figures.time_it(1)" not in wide
