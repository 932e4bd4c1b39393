"""The cap on a case at another size, in real processes."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from torchrl_bench.base.limits import Limits
from torchrl_bench.measure.sides import cap

FILL = "\nfor at in range(0, len(block), 4096): block[at] = 1"


@pytest.mark.parametrize(
    "code",
    [
        "bytearray(10**12)",
        "block = mmap.mmap(-1, 6 * 10**7)" + FILL,
        "f = open('map', 'w+b'); f.truncate(6 * 10**7); block = mmap.mmap(f.fileno(), 0)" + FILL,
        "os.fork(); block = bytearray(3 * 10**7)" + FILL,
    ],
    ids=["a sudden jump", "shared memory", "a memmap", "the sum over workers"],
)
def test_a_process_is_stopped_at_the_cap(code, tmp_path, monkeypatch):
    monkeypatch.setattr(cap, "memory", lambda: 4e7)
    program = f"import mmap, os\nprint(flush=True)\ninput()\n{code}\ninput()"
    with (tmp_path / "output").open("a") as output:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": output}
        with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, **pipes) as process:
            process.stdout.readline()
            with cap.holding(SimpleNamespace(pid=process.pid, scratch=tmp_path, kill=process.kill)):
                process.stdin.write(b"\n")
                process.stdin.flush()
                assert process.wait(60)
    assert cap.exceeded((tmp_path / "output").read_text())


@pytest.mark.parametrize("jobs", [1, 4, 8])
def test_the_caps_of_all_jobs_fit_in_the_free_memory(jobs, monkeypatch):
    machine = Limits(cores=((0, 4), (1, 5), (2, 6), (3, 7)), quota=8, memory=8e9)
    monkeypatch.setattr(cap, "_free", lambda: machine)
    monkeypatch.setattr(cap, "_jobs", 0)
    cap.share_among(jobs)
    assert machine.memory / 20 < 2 * jobs * cap.memory() < 0.7 * machine.memory
