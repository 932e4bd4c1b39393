"""What `--suite` and `--script` name, markers, versions and results folders."""

import shutil
import textwrap
from dataclasses import replace

import pytest
from conftest import Checkout
from fake_packages import write as write_exactly

from torchrl_bench import cli
from torchrl_bench.base import paths, settings
from torchrl_bench.base.errors import BenchError
from torchrl_bench.project import Project, gating, own_suite
from torchrl_bench.suite import catalog, config_files, fingerprints
from torchrl_bench.suite.catalog import Judged
from torchrl_bench.worker.kinds import marked_block, newer_names
from torchrl_bench.worker.kinds.marked_block import START, STOP


def write(folder, files):
    write_exactly(folder, {name: textwrap.dedent(text) for name, text in files.items()})


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "tests/test_a.py": "def test_a(\n    size: int,\n    benchmark,\n): pass",
        "loose/a.py": "def time_a(): pass",
        "loose/train.py": "print('runs on import')",
        "my script.py": "",
        "rl/torchrl/__init__.py": "",
        "rl/torchrl/envs/__init__.py": "",
    }
    write(tmp_path, files)


def given(**typed):
    return replace(settings.current(), **typed)


def test_the_kind_and_the_files_are_told_from_the_sources(tmp_path):
    assert own_suite.chosen(given(suite="tests")).kind == "pytest"
    loose = own_suite.chosen(given(suite="loose"))
    assert (loose.kind, loose.files) == ("asv", [tmp_path / "loose" / "a.py"])
    assert own_suite.chosen(given(script="my script.py")).arguments == []
    script = own_suite.chosen(given(script="'my script.py' --name 'a b'"))
    assert script.arguments == ["--name", "a b"]
    assert own_suite.chosen(given(script=script.variables["TORCHRL_BENCH_SCRIPT"])) == script


def test_a_package_is_imported_without_the_scripts_in_its_plain_folders(tmp_path):
    write(tmp_path / "loose", {"__init__.py": "", "tools/plot.py": "", "b/c.py": "def time_c(): 1"})
    names = {file.name for file in own_suite.chosen(given(suite="loose")).files}
    assert names == {"__init__.py", "a.py", "train.py", "c.py"}


def test_asv_benchmarks_among_tests_are_named(tmp_path, caplog):
    files = {"sizes.py": "def mem_list(): pass", "helpers.py": "def time_call(call): pass"}
    write(tmp_path / "tests", files)
    own_suite.chosen(given(suite="tests"))
    assert "sizes.py need a --suite" in caplog.text and "helpers.py" not in caplog.text


def test_a_scripts_arguments_have_results_of_their_own():
    scripts = (f"loose/train.py {arguments}" for arguments in ("", "a.yaml", "b.yaml"))
    assert len({own_suite.chosen(given(script=script)).name for script in scripts}) == 3


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({"suite": "loose/train.py"}, "use --script"),
        ({"suite": "rl"}, "is a TorchRL clone"),
        ({"script": "python loose/train.py"}, "There is no script"),
        ({"script": "loose/train.py 'a"}, "No closing quotation"),
        ({"suite": "tests", "script": "loose/train.py"}, "Give --suite or --script"),
    ],
)
def test_what_is_no_suite_is_refused(typed, message):
    with pytest.raises(BenchError, match=message):
        own_suite.chosen(given(**typed))


def test_benchmarks_beside_the_config_are_used_unless_they_are_torchrls(tmp_path, monkeypatch):
    for folder in tmp_path, tmp_path / "rl":
        shutil.copy(paths.CONFIG, folder)
        write(folder, {"benchmarks/__init__.py": "", "benchmarks/a.py": "def time_a(): pass"})
    project = Project.open(given())
    assert project.own_suite.path == tmp_path / "benchmarks"
    assert project.results(None).is_relative_to(tmp_path / "results-other" / "suites")
    monkeypatch.setattr(gating, "trace_head", lambda _, request: asked.append(request))
    asked = []
    assert cli.main(["gate", "HEAD", "--trace-only"]) == 0
    assert not (asked[0].affected or asked[0].tests)
    monkeypatch.chdir("rl")
    assert Project.open(given()).suite == paths.SUITE


def test_a_results_folder_serves_one_suite(tmp_path):
    write(tmp_path, {"kept/benchmarks.json": "{}"})
    assert Project.open(given(results="kept")).results(None) == tmp_path / "kept"
    with pytest.raises(BenchError, match=r"another suite \(the built-in one\)"):
        Project.open(given(results="kept", suite="tests")).results(None)


def test_two_repositories_with_the_same_script_do_not_share_results(tmp_path):
    suites = []
    for name in "ab":
        repo = Checkout(tmp_path / name)
        repo.write("train.py", f"print({name!r})")
        repo.start([])
        suites.append(own_suite.chosen(given(script=f"{name}/train.py")))
    first, second = suites
    first.claim(results := tmp_path / "results")
    assert first.name == second.name and own_suite.checked_results(results, first) == results
    with pytest.raises(BenchError, match="in another repository"):
        own_suite.checked_results(results, second)


def test_plain_forms_in_a_configured_suite_are_judged(tmp_path):
    source = """
        def TimeFoo(): pass
        def timeraw_foo(): return ""
        def track_latency(): pass
        track_latency.unit = "ms"
        def track_reward(): pass
    """
    write(tmp_path, {"mine/__init__.py": "", "mine/a.py": source})
    assert [(case.measure, case.judged) for case in catalog.load(tmp_path / "mine")] == [
        *((measure, Judged.SAMPLED) for measure in ("time", "timeraw", "track")),
        ("track", Judged.EVIDENCE),
    ]


@pytest.mark.parametrize(
    ("file", "old", "new", "same"),
    [
        ("test_a.py", "work(SIZE)", "work( SIZE )", True),
        ("test_a.py", "unrelated", "other", True),
        ("test_a.py", "SIZE = 1", "SIZE = 2", False),
        ("test_a.py", "borrowed", "other", False),
        ("conftest.py", "1", "2", False),
        ("tools/deep.py", "1", "2", False),
        ("torchrl/__init__.py", "1", "2", True),
    ],
)
def test_a_version_follows_the_code_that_a_benchmark_uses(tmp_path, file, old, new, same):
    files = {
        "test_a.py": """
            import torchrl
            from tools.work import work
            SIZE = 1
            def test_a(benchmark): work(SIZE); test_c(benchmark)
            def test_b(benchmark): unrelated()
            def test_c(benchmark): borrowed()
        """,
        "tools/work.py": "def work(): from . import deep",
        **dict.fromkeys(["tools/deep.py", "conftest.py", "torchrl/__init__.py"], "X = 1"),
    }
    write(tmp_path / "before", files)
    write(tmp_path / "after", files | {file: files[file].replace(old, new)})
    before, after = (
        fingerprints.versions(tmp_path / name / "test_a.py", {"test_a", "test_b", "test_c"}, True)[
            "test_a"
        ]
        for name in ("before", "after")
    )
    assert (before == after) is same


@pytest.mark.parametrize(
    ("source", "read"),
    [
        ("open('config.yaml')", {"config.yaml"}),
        ("Path(__file__).parent / 'conf' / 'main.yaml'", {"conf/main.yaml"}),
        ("open(f'conf/{name}.yaml')", {"conf/main.yaml", "conf/other.yaml"}),
        (
            "hydra.main(config_path='conf', config_name='main')",
            {"conf/main.yaml", "conf/env/a.yaml"},
        ),
        ("open('result.json', 'w'); Path('config.yaml').write_text(''); f'{name}.json'", set()),
    ],
)
def test_the_config_files_that_a_script_reads(tmp_path, source, read):
    others = ["config.yaml", "result.json", "conf/other.yaml", "conf/env/a.yaml", "conf/env/b.yaml"]
    files = {"train.py": source, "conf/main.yaml": "defaults: [env: a]"}
    write(tmp_path, dict.fromkeys(others, "") | files)
    assert config_files.read_by([tmp_path / "train.py"], []) == {tmp_path / name for name in read}


def test_a_marker_in_a_helper_is_refused(tmp_path):
    write(tmp_path, {"train.py": "import loop", "loop.py": f"{START}\npass\n{STOP}"})
    with pytest.raises(BenchError, match="only in the script itself"):
        own_suite.chosen(given(script="train.py"))


@pytest.mark.parametrize(
    "spelling", ["# TorchRL-Bench: {}", "#torchrl_bench:{}", "## torchrl bench {}"]
)
def test_a_marker_may_be_spelt_loosely(tmp_path, spelling):
    write(
        tmp_path, {"a.py": "\n".join([spelling.format("START"), "pass", spelling.format("stop")])}
    )
    assert marked_block.compiled(tmp_path / "a.py")[1]


def compiled(tmp_path, source):
    write(tmp_path, {"train.py": source.replace("START", START).replace("STOP", STOP)})
    return marked_block.compiled(tmp_path / "train.py")[0]


@pytest.mark.parametrize(
    "source",
    [
        "a = 1\nSTART\nb: int = 2\na += b\nimport os\nseen = a + len([os for _ in 'x'])\nSTOP",
        """
        def main(a):
            global seen
            if a:
                START
                def double(): return 2 * b
                a += 1
                b = a
                seen = double()
                STOP
        text = "START"
        main(1)
        """,
    ],
)
def test_a_marked_block_keeps_its_variables(tmp_path, source):
    def run(block):
        assert "seen" not in scope
        block()
        raise SystemExit

    scope = {marked_block.HOOK: run}
    with pytest.raises(SystemExit):
        exec(compiled(tmp_path, source), scope)
    assert scope["seen"] == 4


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("START\npass", "`start` on line 1. Write one"),
        ("START\npass\n# torchrl-bench: end", ": end` on line 3"),
        ("# torchrl-bench begin\npass\n# torchrl_bench - end", "begin` on line 1"),
        ("START\nSTOP\npass", "no statement"),
        ("START\nif 1:\n  pass\nSTOP\n  pass", "whole statements"),
        ("if 1:\n  pass\nSTART\n  pass\npass\nSTOP", "whole statements"),
        ("while 1:\n  START\n  pass\n  STOP", "inside a loop"),
        ("START\nfrom os import *\nSTOP", "cannot run as a function"),
        ("def batches():\n  START\n  yield 1\n  STOP", "enclose a `yield`"),
    ],
)
def test_misplaced_markers_are_refused(tmp_path, source, message):
    with pytest.raises(marked_block.MarkerError, match=message):
        compiled(tmp_path, source)


def test_only_an_uncaught_import_of_a_newer_name_gets_a_stand_in(tmp_path, monkeypatch):
    write(tmp_path, {"lib/fake_rl/__init__.py": "", "lib/fake_rl/bad.py": "from . import gone"})
    monkeypatch.syspath_prepend(tmp_path / "lib")
    monkeypatch.setattr(newer_names, "_LIBRARIES", ("fake_rl",))
    source = (
        "try: from fake_rl import caught\nexcept ImportError: caught = None\n"
        "import fake_rl\nfrom fake_rl import New\nfrom fake_rl.newer.deep import Newer"
    )
    scope = {}
    newer_names.tolerated(lambda: exec(source, scope))
    assert scope["caught"] is None and not hasattr(scope["fake_rl"], "New")
    for use in "New()", "New.OPTION", "bool(New)", "isinstance(1, New)", "1 == Newer":
        with pytest.raises(newer_names.AbsentAPI, match=r"fake_rl\.\S+ is not in this commit"):
            eval(use, scope)
    with pytest.raises(ImportError, match="gone"):
        newer_names.tolerated(lambda: exec("import fake_rl.bad", {}))
