"""Counts, memory, graph breaks and outputs: what the gate knows beside times."""

from conftest import change, gate, on_head

from torchrl_bench.base import paths
from torchrl_bench.measure.counts import figures
from torchrl_bench.process import launcher
from torchrl_bench.suite import catalog, selection

CASES = catalog.load(paths.SUITE)
SAMPLE = "replay.Sample.time_sample('tensor', 'random', 'cpu')"
WRAP_SAMPLE = """
from torchrl.data.replay_buffers import TensorDictReplayBuffer as _Buffer
def _sample(self, *args, _original=_Buffer.sample, **options):
    batch = _original(self, *args, **options)
    {}
    return batch
_Buffer.sample = _sample
"""
# Telling the leak from a cache takes 50,000 calls, so the later ones do nothing but leak.
LEAK_AND_COPY = """
from torchrl.data.replay_buffers import TensorDictReplayBuffer as _Buffer
def _sample(self, *args, _original=_Buffer.sample, _kept=[], **options):
    _kept.append(bytearray(4000))
    if len(_kept) < 500:
        return _original(self, *args, **options).clone()
    _Buffer.extend = lambda *_: None
_Buffer.sample = _sample
"""


def test_counts_repeat_between_interpreters(build_release):
    chosen = [
        r"losses\.SAC\.track.*backward",
        r"\.Sample\.track.*'memmap', 'slice",
        "Idle.track.*bare",
    ]
    cases = selection.runnable(selection.select(CASES, "gate", chosen), has_gpu=False)
    larger = [case for case in cases if case.params[-1] == "'length=240'"]
    cases = selection.without_second_sizes(cases, []) + larger
    taken = []
    for seed in "12":
        with launcher.launch(
            build_release("v0.15.0"), paths.SUITE, {"PYTHONHASHSEED": seed}
        ) as side:
            groups = catalog.unsampled_by_workload(cases).values()
            taken.append([figures.take(side, group) for group in groups])
    assert taken[0] == taken[1]
    assert [sum(value > 0 for value in counts.values()) for counts in taken[0]] == [5, 5, 4, 2]
    own, grown = ({case.method: value for case, value in found.items()} for found in taken[0][::3])
    assert 6 < grown["track_bytes_at_size"] / own["track_allocated_bytes"] < 10


def test_a_leak_and_an_extra_copy_of_a_batch_each_fail(project, checkout):
    checkout.append("torchrl/data/__init__.py", LEAK_AND_COPY)
    arguments = ("HEAD", "--uncommitted", "-b", r"^memory.*\('sample'", "--quick")
    _, cases = gate(project, checkout, *arguments, expect=1)
    assert {name: row["verdict"] for name, row in cases.items()} == {
        "memory.Growth.track_growth_per_iteration('sample', 'cpu')": "slower",
        "memory.Peak.track_own_peak('sample', 'cpu')": "slower",
    }
    assert all(row["causes"]["functions"][0]["name"] == "_sample" for row in cases.values())


def test_other_counts_and_outputs_are_reported_and_do_not_fail(project, checkout):
    planted = "batch.apply_(lambda tensor: tensor + 1 if tensor.is_floating_point() else tensor)"
    checkout.append("torchrl/data/__init__.py", WRAP_SAMPLE.format(planted))
    on_head(
        project,
        """
        from .support.workload import Workload
        class Unseeded(Workload):
            def build(self): return lambda: torch.tensor(list(os.urandom(64)), dtype=float)
            def time_it(self): self.call()
        """,
        alone=False,
    )
    arguments = ("HEAD", "--uncommitted", "-b", SAMPLE, "-b", "Unseeded.time", "--factor", "20")
    output, cases = gate(project, checkout, *arguments, expect=0)
    assert (
        "Outputs differ in 1" in output
        and "is off by up to 1" in cases[SAMPLE]["output_difference"]
    )
    counts = {count["name"]: count for count in cases[SAMPLE]["counts"]}
    for name in "track_python_calls", "track_operator_calls", "track_allocated_bytes":
        assert counts[name]["head"] > counts[name]["base"]
    assert "operator calls" in output


def test_a_new_graph_break_or_recompilation_fails(project, checkout):
    on_head(
        project,
        """
        from . import compilation
        class Traced(compilation._Traced):
            param_names = ["flaw", "backend"]
            params = [["break", "branch", "recompile"], ["eager", "inductor"]]
            gate = [{"backend": "eager"}]
            def subject(self, flaw):
                flawed, seen = head(), []
                def function(tensor):
                    if flawed and flaw == "break":
                        torch._dynamo.graph_break()
                    if flawed and flaw == "branch" and tensor.sum() > 0:
                        return tensor
                    if flawed and flaw == "recompile":
                        seen.append(1)
                    return tensor + len(seen)
                return function, torch.ones(2)
        """,
        alone=False,
    )
    change(checkout)
    _, cases = gate(project, checkout, "HEAD^", "-b", "^extra", expect=1)
    causes = {
        n: row["causes"]["compiler"][0] for n, row in cases.items() if row["verdict"] != "same"
    }
    called, branch, recompiled = causes.values()
    assert list(causes) == [
        "extra.Traced.track_graph_breaks('break', 'eager')",
        "extra.Traced.track_graph_breaks('branch', 'eager')",
        "extra.Traced.track_recompilations('recompile', 'eager')",
    ]
    assert called["source"] == "torch._dynamo.graph_break()"
    assert branch["name"] == "Data-dependent branching" and "tensor.sum() > 0" in branch["source"]
    assert "seen" in recompiled["name"] and recompiled["function"].endswith("function")
