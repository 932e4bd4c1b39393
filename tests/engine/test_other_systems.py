"""Commands that measure nothing need nothing of Linux. macOS is only simulated here."""

import json
import os
import shutil

import promises

WROTE = promises.DATA / "wrote"
# Every Python of the command gets this, the one that lists the suite too.
AS_MACOS = """
import os, resource, select, signal, sys, sysconfig, types
sysconfig.get_config_vars()
sys.platform = "darwin"
proxies = sys.modules["_scproxy"] = types.ModuleType("_scproxy")
proxies._get_proxies = proxies._get_proxy_settings = dict
for module, starts in (
    (os, ("sched_get", "sched_set", "O_PATH", "O_TMPFILE", "pidfd", "memfd", "waitid", "pipe2")),
    (os, ("posix_fa", "getxattr", "setxattr", "listxattr", "splice", "eventfd", "unshare")),
    (resource, ("RUSAGE_THREAD", "prlimit")),
    (select, ("epoll",)),
    (signal, ("SIGRT", "pidfd", "sigwaitinfo", "sigtimedwait")),
):
    for name in [name for name in dir(module) if name.startswith(starts)]:
        delattr(module, name)

def hide(path):
    if str(path).startswith(("/proc", "/sys/")):
        raise FileNotFoundError(2, "No such file or directory", path)

def audit(event, arguments):
    if event in ("open", "os.listdir", "os.scandir"):
        hide(arguments[0])
    if event == "ctypes.dlsym" and arguments[1].startswith(("renameat2", "prctl", "mall")):
        raise AttributeError(arguments[1])

sys.addaudithook(audit)
stat = os.stat
os.stat = lambda path, **options: hide(path) or stat(path, **options)
os.supports_follow_symlinks.add(os.stat)
"""


def test_results_can_be_read_without_linux_and_measuring_is_refused(project, tmp_path):
    promises.prepare(project)
    # With one call for each set-up, the stored times keep their meaning, and so are shown.
    project.add_benchmarks(promises.CASES + "Timed.number = 1\n")
    start_up, sysctl = tmp_path / "sitecustomize.py", tmp_path / "sysctl"
    start_up.write_text(AS_MACOS + start_up.read_text().replace("store._kernel_id =", "_ ="))
    # asv asks it for the processor and the memory.
    sysctl.write_text("#!/bin/sh\necho 8\n")
    sysctl.chmod(0o755)
    project.variables["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    shutil.copytree(WROTE / "results", project.root / "results")
    assert "read results" in project.bench("--help")
    assert "extra.track_count" in project.bench("list")
    assert "extra.Timed.time_it" in project.bench("show", "EXISTING")
    project.bench("export", "EXISTING", "--csv", "all.csv")
    assert "extra.track_count" in (project.root / "all.csv").read_text()
    project.bench("merge", WROTE / "gate-shards", "--report", "whole", expect=1)
    assert json.loads((project.root / "whole/report.json").read_text())["verdict"] == "fail"
    project.bench("merge", WROTE / "shards", TORCHRL_BENCH_RESULTS="merged")
    project.bench("publish")
    assert (project.root / "html/index.html").exists()
    assert "extra.track_count" in project.asv("compare", "1f4b5538", "27a13600", "-m", "release")
    assert "needs Linux" in project.bench("gate", "HEAD", expect=2)
    assert "needs Linux" in project.asv("run", expect=1)
