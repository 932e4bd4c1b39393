"""The end of one case's process takes its strays, and nothing of another case."""

import subprocess
import sys

PROGRAM = """
import ctypes, os, signal
from torchrl_bench.worker.serving import server

def case_with_orphan(leaves_group):
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        os.setpgid(0, 0)
        if (middle := os.fork()) == 0:
            if leaves_group: os.setsid()
            if (orphan := os.fork()) == 0: signal.pause()
            os.write(writer, b"%d" % orphan)
            os._exit(0)
        os.waitpid(middle, 0)
        os.write(writer, b"\\n")
        signal.pause()
    server._own_children.add(pid)
    return pid, int(open(reader).readline())

ctypes.CDLL(None).prctl(server.ADOPT_ORPHANS, 1, 0, 0, 0)
(first, daemon), (second, watcher) = case_with_orphan(True), case_with_orphan(False)
for case in first, second:
    os.killpg(case, signal.SIGKILL)
    server.reap(case)
    print(*(os.path.exists(f"/proc/{pid}") for pid in (daemon, watcher)))
"""


def test_the_watcher_of_a_running_case_outlives_another_case():
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True, timeout=60)
    assert printed.splitlines() == ["False True", "False False"]
