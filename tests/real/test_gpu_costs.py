"""What a CPU runner can see of a GPU's costs, and costs that need torch's operators to be seen."""

import re

from conftest import gate

from torchrl_bench.base import paths
from torchrl_bench.process import launcher
from torchrl_bench.stats.blocks import CostKind
from torchrl_bench.suite import catalog, selection
from torchrl_bench.worker.profiling import profiles
from torchrl_bench.worker.running import paired_case

DQN = "losses.DQN.time_eager('forward', 'cpu')"
FILE = "torchrl/objectives/dqn.py"


def plant(checkout, statement):
    """Before the first return of DQNLoss.forward. Returns the new line's number."""
    lines = (checkout.path / FILE).read_text().split("\n")
    start = next(i for i, line in enumerate(lines) if line.startswith("    def forward("))
    at = next(i for i in range(start, len(lines)) if lines[i].startswith("        return "))
    checkout.write(FILE, "\n".join([*lines[:at], f"        {statement}", *lines[at:]]))
    return at + 1


def test_one_item_fails_the_gate_at_its_line_and_a_large_tensor_by_its_kind(project, checkout):
    line = plant(checkout, "loss.item(); torch.empty(12_000_000)[::1024] = 1")
    selected = ("-b", DQN, "-b", r"DQN.track_host_syncs\('forward", "--quick", "--factor", "3")
    output, cases = gate(project, checkout, "HEAD", "--uncommitted", *selected, expect=1)
    syncs = cases[DQN.replace("time_eager", "track_host_syncs")]
    assert (syncs["verdict"], syncs["base"], syncs["head"]) == ("slower", 0, 1)
    assert f"at {FILE}:{line}: calls 0 → 1 [in the diff]" in output
    assert [cost["kind"] for cost in cases[DQN]["hidden_costs"]] == [CostKind.ALLOCATION]


def test_a_new_mix_of_devices_is_broken_and_a_small_temporary_is_harmless(project, checkout):
    plant(checkout, "loss + torch.ones(3); torch.empty(1 << 20, dtype=torch.uint8)")
    selected = ("-b", r"DQN.(time_eager|track_host_syncs|track_peak_tensor_bytes)\('forward")
    options = ("--uncommitted", "--quick", "--factor", "1.15")
    _, cases = gate(project, checkout, "HEAD", *options, *selected, expect=1)
    verdicts = {name.split(".")[2].split("(")[0]: row["verdict"] for name, row in cases.items()}
    assert verdicts.pop("track_host_syncs") == "broken" and "slower" not in verdicts.values()


def test_time_on_the_device_is_attributed_to_the_lines_that_launch_it(build_release):
    """With the CPU as the device. CUDA differs only in which of the profiler's times is read."""
    (case,) = selection.select(catalog.load(paths.SUITE), "gate", [DQN])
    with launcher.launch(build_release("v0.15.0"), paths.SUITE) as side, side.worker(False) as one:
        one.call(paired_case.setup, str(paths.SUITE), case.asv_id, paired_case.Options())
        rows = one.call(profiles.operators, 2, "cpu").values()
    products = [row for row in rows if row.name == "aten.addmm"]
    assert products and all(row.file.startswith("torchrl/") for row in products)
    assert all(row.own > 0 for row in rows)


COMPILING = """
import time, torch
def backend(graph, inputs):
    def compiled_kernel(*arguments):
        until = time.thread_time() + 0.3
        while time.thread_time() < until: pass
        return graph(*arguments)
    return compiled_kernel
step = torch.compile(lambda x: x[1:] * 2, backend=backend)
for _ in range(10): step(torch.ones(3))
kept = torch.ones(5_000_000)
"""


def test_a_script_is_sampled_as_it_compiles(project, checkout, tmp_path):
    (script := tmp_path / "torchrl" / "train.py").parent.mkdir()
    script.write_text(COMPILING)
    output = project.bench("profile", "--repo", checkout.path, "--script", script)
    assert "compiled_kernel" in output and re.search("20 MB .* kept =", output)


def test_the_operators_of_a_memory_mapped_storage_are_observed(build_release):
    name = "replay.Sample.time_sample('memmap', 'random', 'cpu')"
    (case,) = selection.select(catalog.load(paths.SUITE), "gate", [name])
    with launcher.launch(build_release("v0.15.0"), paths.SUITE) as side, side.worker(False) as one:
        one.call(paired_case.setup, str(paths.SUITE), case.asv_id, paired_case.Options())
        operators, tensors = one.call(profiles.operators_and_tensors, None)
    assert "aten.index" in {row.name for row in operators.values()} and tensors
