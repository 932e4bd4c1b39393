"""What a report says about a change, without a second run."""

import json
import re

from conftest import gate, on_head
from fake_packages import Venv, torch_files, write
from toy import TORCH

from torchrl_bench.gate.report import from_json

SOURCE = """
import time
def spin(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until: pass
class Buffer:
    def __init__(self):
        self.cost = {cost}
    def sample(self):
        spin(self.cost)
class Loss:
    def forward(self):
        spin(0.001)
        {extra}
"""


def test_a_slower_call_constructor_and_import_get_their_causes(project, checkout):
    on_head(
        project,
        """
        class Use:
            subject = None
            def setup(self): self.subject = self.subject or _utils.Buffer()
            def time_sample(self): self.subject.sample()
        def time_loss(): _utils.Loss().forward()
        class Import:
            def imported(self): return ["torchrl.envs"]
            def track_import_time(self): return 1 + head()
            track_import_time.unit, track_import_time.judged = "seconds", "sampled"
        """,
    )
    checkout.write("torchrl/_utils.py", SOURCE.format(cost=0.001, extra="pass"))
    checkout.save("Before")
    after = SOURCE.format(cost=0.003, extra="sum(sum(range(i)) for i in range(700))")
    checkout.write("torchrl/_utils.py", after + "CHANGED = True\n")
    checkout.append("torchrl/envs/__init__.py", "import time; time.sleep(0.2)\n")
    checkout.save("After")
    arguments = ("HEAD^", "-b", "^extra", "--quick", "--factor", "1.3")
    output, cases = gate(project, checkout, *arguments, expect=1)

    loss = cases["extra.time_loss"]
    functions = loss["causes"]["functions"]
    assert functions[0]["touched"] and functions[0]["line"] == 14
    assert sum(f["seconds"] for f in functions) <= 1.001 * (loss["head"] - loss["base"])
    assert "torchrl/_utils.py:14" in output and "for i in range(700))" in output
    flame = {frame["name"]: frame["change"] for frame in loss["causes"]["flame"]}
    assert flame["Loss.forward"] > 0.8 and abs(flame["spin"]) < 0.2

    (constructor,) = cases["extra.Use.time_sample"]["causes"]["set_up"]
    assert constructor["name"] == "Buffer.__init__" and "ran in the set-up or in a worker" in output

    modules = cases["extra.Import.track_import_time"]["causes"]["modules"]
    assert modules[0]["name"] == "torchrl.envs" and modules[0]["seconds"] > 0.15
    places = {
        (f["name"], f["file"]) for f in cases["extra.Import.track_import_time"]["causes"]["flame"]
    }
    assert ("torchrl.envs", "torchrl/envs/__init__.py") in places

    folder = project.root / "my report"
    for text in output, (folder / "report.md").read_text(), (folder / "report.html").read_text():
        assert re.search(r"[\d.]+ ms → [\d.]+ ms", text)
        assert re.search(r"torch 2\.\d+.*python 3\.\d+.*cpu \w", text)
    read = {r.case.name: r for r in from_json.read(folder / "report.json").results}
    assert len(read["extra.time_loss"].causes.flame) == len(loss["causes"]["flame"])
    assert json.loads(json.dumps(read["extra.time_loss"].samples)) == loss["samples"]


def test_cases_that_fail_at_one_line_share_one_traceback(project, checkout):
    modules = {
        f"{name}.py": "class Env:\n    params = [[1, 2]]\n"
        "    def setup(self, _): __import__('torchrl.envs').envs.utils.step_mdp(1)\n"
        "    def time_it(self, _): pass\n"
        for name in ("one", "other")
    }
    write(project.root / "benchmarks", modules)
    checkout.append("torchrl/envs/utils.py", "def step_mdp(_): from torchrl._utils import gone\n")
    output, cases = gate(project, checkout, "HEAD", "--uncommitted", "--quick", expect=1)
    assert [row["verdict"] for row in cases.values()] == ["broken"] * 4
    folder = project.root / "my report"
    for text in output, (folder / "report.md").read_text(), (folder / "report.html").read_text():
        assert text.count("from torchrl._utils import gone") == 2 and "/builds/" not in text
        assert "3 more cases fail in the same way" in text
    assert 'File "torchrl/envs/utils.py", line 2' in output and "(torchrl/_utils.py)" in output


def test_causes_follow_torch_and_tensordict_across_two_installs(project, checkout, toy, tmp_path):
    on_head(
        project,
        "import tensordict\ndef time_it(): tensordict.get(); tensordict.keys(); torch.add()",
    )
    pythons = []
    for side, seconds in ("base", 0.001), ("head", 0.004):
        venv, work = Venv(tmp_path / side), f"time.sleep({seconds})"
        files = torch_files(source=f"{TORCH}    import time\n    def add(): {work}\n")
        venv.install("torch", "2.13.0", files | {"borrowed.pth": f"{toy.folder / 'borrowed'}\n"})
        source = f"import time\ndef get(): {work}\ndef keys(): time.sleep(0.001)\n"
        version = "0.15.3" if side == "base" else "0.15.4"
        venv.install("tensordict", version, {"tensordict/__init__.py": source})
        pythons += [f"--{side}-python", venv.folder]
    output, cases = gate(project, checkout, "HEAD", *pythons, "-b", "^extra", "--quick", expect=1)
    functions = cases["extra.time_it"]["causes"]["functions"]
    differing = {(f["file"], f["name"], f["base_calls"]) for f in functions if f["touched"]}
    assert differing == {("tensordict/__init__.py", "get", 1), ("torch/__init__.py", "add", 1)}
    assert "[differs between the installs]" in output and "time.sleep(0.004)" in output
