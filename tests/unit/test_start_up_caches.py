"""What spares a command its start-up work must never be stale."""

import os
import subprocess
import sys

from torchrl_bench.base import paths, shell
from torchrl_bench.measure.tracing import parsed
from torchrl_bench.suite import catalog


def test_the_suite_is_listed_again_only_for_a_variable_that_it_read(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHRL_BENCH_CACHE", str(tmp_path / "cache"))
    (suite := tmp_path / "project" / "suite").mkdir(parents=True)
    (suite / "__init__.py").touch()
    source = "import os\ndef time_it(size): pass\ntime_it.params = [os.getenv('SIZE')]\n"
    (suite / "one.py").write_text(source)
    run, runs = shell.run, []
    monkeypatch.setattr(shell, "run", lambda *a, **options: runs.append(a) or run(*a, **options))

    def after_setting(name):
        monkeypatch.setenv(name, "7")
        return catalog._listing.__wrapped__(suite)[0]["asv"]["params"], len(runs)

    assert after_setting("FIRST") == after_setting("SECOND") == ([["None"]], 1)
    assert after_setting("SIZE") == ([["'7'"]], 2)


def test_several_processes_parse_as_one_does(tmp_path, monkeypatch):
    sources = {f"{n}.py": b"import os\nclass A:\n  def f(self): return %d\n" % n for n in range(3)}
    for name, text in sources.items():
        (tmp_path / name).write_bytes(text)
    monkeypatch.setenv("TORCHRL_BENCH_CACHE", str(tmp_path / "one"))
    expected = parsed.files(tmp_path, sources, {})
    monkeypatch.setenv("TORCHRL_BENCH_CACHE", str(tmp_path / "several"))
    monkeypatch.setenv("PYTHONPATH", str(paths.PACKAGE.parent))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    monkeypatch.setattr(parsed, "_BYTES_FOR_A_PROCESS", 1)
    monkeypatch.setattr(parsed, "outline", None)
    assert parsed.files(tmp_path, sources, {}) == expected


def test_kept_bytecode_follows_the_source_and_survives_damage(tmp_path):
    for folder in "package", "package/inner", "cache":
        (tmp_path / folder).mkdir()
    (tmp_path / "package/inner/earlier.py").touch()
    program = (
        "import sys; from torchrl_bench.worker.serving import bytecode; "
        "sys.path.insert(0, sys.argv[1]); import package.inner.earlier; "
        "bytecode.keep_in(sys.argv[1] + '/cache'); bytecode.keep_of(sys.argv[1] + '/package'); "
        "import package.inner.module"
    )

    def imported(text):
        (tmp_path / "package/inner/module.py").write_text(f"print({text!r}, end='')")
        return subprocess.check_output([sys.executable, "-Bc", program, tmp_path], text=True)

    assert list(map(imported, "aab")) == list("aab")
    kept = list((tmp_path / "cache").iterdir())
    assert len(kept) == 2
    for file in kept:
        file.write_bytes(file.read_bytes()[:20])
    assert imported("a") == "a"
