"""`torchrl-bench run` and its shards, for real. The cases sleep, so their true ratios are known."""

import csv
import os
import re
import shutil
import signal
from contextlib import contextmanager

import pytest
from conftest import change, figures, on_head, wait_until

from torchrl_bench.base.errors import BenchError
from torchrl_bench.history import ranges
from torchrl_bench.history.result_file import ResultFile

RUN = ("run", "--quick", "-b", "^extra")
STEP = "extra.time_step"
SLOW = "def slow(): return 3 if os.path.exists(os.path.dirname(__file__) + '/../slow') else 1"


@contextmanager
def slow_day(project):
    """The whole machine is three times slower."""
    (project.root / "slow").touch()
    yield
    (project.root / "slow").unlink()


@pytest.fixture
def bench(project, checkout, tmp_path):
    """It has `slow_day`."""
    project.variables |= {"TORCHRL_REPO": str(checkout.path), "TORCHRL_BENCH_RESULTS": "results"}
    on_head(
        project,
        f"""
        from .support.skips import AbsentAPI
        {SLOW}
        def time_step():
            while os.path.exists({str(tmp_path / "stall")!r}) and not head():
                open({str(tmp_path / "stalled")!r}, "w").close()
                time.sleep(0.1)
            time.sleep(slow() * (0.03 if head() else 0.01))
        def track_count(): return 7 if head() else 5
        class OnlyOld:
            def setup(self):
                if head(): raise AbsentAPI("It is newer than this commit")
            def time_it(self): time.sleep(0.01)
        """,
    )
    return project


def another(checkout, name):
    checkout.append("torchrl/_utils.py", f"\n{name} = 1\n")
    return checkout.save(name)


def stored(project, *commits, case=STEP):
    return [figures(project.result(commit)).get(case) for commit in commits]


def test_a_series_continues_on_a_slower_day_and_asv_reads_it(bench, checkout):
    old, slow = checkout.commit("HEAD"), change(checkout)
    checkout.write("README.md", "Words\n")
    docs = checkout.save("Docs")
    assert bench.bench(*RUN, "ALL").count("were measured before") == 1
    assert stored(bench, docs) == stored(bench, slow)
    assert stored(bench, old, slow, case="extra.track_count") == [5, 7]
    assert [bool(v) for v in stored(bench, old, slow, case="extra.OnlyOld.time_it")] == [1, 0]

    step = stored(bench, slow)[0] - stored(bench, old)[0]
    causes = bench.result(slow)["paired"]["causes"][STEP]
    assert causes["base"] == old and 0 < causes["functions"][0]["seconds"] <= 1.001 * step

    later = another(checkout, "LATER")
    with slow_day(bench):
        assert "Commit 1 of 1" in bench.bench(*RUN, "NEW")
    before, after, now = stored(bench, old, slow, later)
    assert 2 < after / before < 4 and 0.7 < now / after < 1.4
    assert "has a figure" in bench.bench(*RUN, "ALL")

    assert bench.result(old)["params"]["figures"] == "derived from paired ratios"
    compared = bench.asv("compare", old, slow).splitlines()
    assert any(line.startswith("| +") and "±" in line and STEP in line for line in compared)
    assert "ci_99" in bench.asv("show", old, "--details", "-b", STEP)
    bench.asv("run", "-k", "ALL", "-b", "^extra")
    assert stored(bench, old, slow, later) == [before, after, now]


def carried(project, commit):
    return {
        name: origin
        for name, (origin,) in project.result(commit)["paired"].get("carried", {}).items()
    }


def test_a_commit_measures_only_the_cases_that_it_reaches(bench, checkout):
    old, slow, later = checkout.commit("HEAD"), change(checkout), another(checkout, "LATER")
    on_head(
        bench,
        """
        def time_step(): time.sleep(0.03 if head() else 0.01)
        def time_other(): time.sleep(0.01)
        """,
    )
    bench.asv("run", "--quick", "ALL", "-b", "^extra")
    assert carried(bench, later) == {}
    # The commit beside a step is measured, whatever the traces say.
    assert carried(bench, slow) == carried(bench, old) == {"extra.time_other": later[:8]}
    assert len(set(stored(bench, old, slow, later, case="extra.time_other"))) == 1
    newest = another(checkout, "NEWEST")
    assert "Round 1" not in bench.asv("run", "NEW", "-b", "^extra")
    assert carried(bench, newest) == dict.fromkeys([STEP, "extra.time_other"], later[:8])


def test_a_reached_case_keeps_its_figure_only_while_pairs_with_the_reference_confirm_it(
    bench, checkout
):
    on_head(
        bench,
        """
        def track_time(): return _utils.SECONDS
        track_time.unit = "seconds"
        """,
    )
    commits = []
    for seconds in 1.04, 1.02, 1.0:
        checkout.write("torchrl/_utils.py", f"SECONDS = {seconds}\n")
        commits.append(checkout.save("Faster"))
    bench.asv("run", "main~3..main", "-b", "^extra")
    # Two changes of 2% add up. The check then measures the commit between them too.
    assert stored(bench, *commits, case="extra.track_time") == [1.04, 1.02, 1.0]
    checkout.write("torchrl/_utils.py", "SECONDS = 1.01\n")
    newest = checkout.save("Hardly slower")
    assert "Round 3" not in bench.asv("run", "NEW", "-b", "^extra")
    assert carried(bench, newest) == {"extra.track_time": commits[-1][:8]}

    bench.asv("run", "main~3..main", "-b", "^extra")
    assert not carried(bench, commits[1]), "a confirmation replaces no measured figure"


def test_measuring_a_commit_again_corrects_its_copies(bench, checkout):
    old = checkout.commit("HEAD")
    checkout.write("README.md", "Words\n")
    docs, _ = checkout.save("Docs"), change(checkout)
    run = "run", "-b", "extra.track_count"
    bench.asv(*run, "ALL")
    for commit in old, docs:
        file = bench.result_file(commit)
        file.write_text(file.read_text().replace("[[5]", "[[6]"))
    assert stored(bench, old, docs, case="extra.track_count") == [6, 6]
    bench.asv(*run, f"{docs}^!")
    assert stored(bench, old, docs, case="extra.track_count") == [5, 5]


def test_a_change_that_no_trace_shows_is_found_at_its_commit(bench, checkout):
    on_head(
        bench,
        """
        def time_step(): time.sleep(0.03 if "UNSEEN" in open(_utils.__file__).read() else 0.01)
        """,
    )
    with (bench.root / "torchrl_bench" / "history" / "audit.py").open("a") as audit:
        audit.write("LONGEST_CHAIN = 4\n")
    names = "A", "B", "UNSEEN", "C", "D"
    commits = [checkout.commit("HEAD"), *(another(checkout, name) for name in names)]
    assert "differs from the figure that was carried over" in bench.bench(*RUN, "ALL")
    assert [time > 0.02 for time in stored(bench, *commits)] == [False] * 3 + [True] * 3
    assert bench.result(commits[3])["paired"]["causes"][STEP]["base"] == commits[2]
    assert "Checking" not in bench.bench(*RUN, "ALL")


@pytest.mark.parametrize("route", ["run", "asv", "shards"])
def test_a_run_without_carrying_repairs_figures_that_were_carried_wrongly(bench, checkout, route):
    on_head(bench, "def time_step(): time.sleep(0.03 if _utils.SLOW else 0.01)")
    commits = []
    for text in "SLOW = 0", "SLOW = 1", None, "SLOW = 0; OTHER = 1":
        checkout.write("torchrl/_utils.py" if text else "README.md", f"{text}\n")
        commits.append(checkout.save("Edit"))
    old, slow, docs, new = commits
    span = f"{old}~..main"
    bench.bench(*RUN, span)
    # As an earlier release stored it: blind to the slowdown, and to its undoing.
    files = {commit: ResultFile.read(bench.result_file(commit)) for commit in commits}
    (figure,) = files[new].rows[STEP].points.values()
    for commit, file in files.items():
        file.rows[STEP].points[()] = figure._replace(origin=new[:8] * (commit != new))
        file.causes = {}
        file.write(bench.result_file(commit).parent)

    if route == "run":
        assert "has a figure" in bench.bench(*RUN, span)
        # The check follows a repaired figure to its neighbours outside the range.
        assert "Checking" in bench.bench(*RUN, "--no-carry", f"{docs}^!")
        part = stored(bench, docs)
        assert "Checking" not in bench.bench(*RUN, "--no-carry", "EXISTING")
        assert stored(bench, docs) == part
    elif route == "asv":
        bench.asv(*RUN, "-k", "EXISTING", TORCHRL_BENCH_NO_CARRY=1)
    else:
        for shard in "1/2", "2/2":
            bench.bench(*RUN, "--no-carry", "EXISTING", "--shard", shard)
        bench.bench("merge", "shards")
    again = bench.bench(*RUN, "--no-carry", span)
    assert "has a figure" in again and "Checking" not in again
    assert [time > 0.02 for time in stored(bench, *commits)] == [False, True, True, False]
    assert [carried(bench, c) for c in (old, docs, new)] == [{}, {}, {}]
    assert carried(bench, slow) == ({} if route == "run" else {STEP: docs[:8]})
    assert stored(bench, new) == [pytest.approx(figure.value, rel=0.3)]
    causes = [bench.result(c)["paired"].get("causes", {}).get(STEP, {}) for c in commits]
    assert [found.get("base") for found in causes] == [None, old, None, docs]


def test_a_run_without_carrying_measures_cases_that_are_not_reached_or_hardly_changed(
    bench, checkout
):
    on_head(
        bench,
        """
        def track_time(): return _utils.SECONDS
        track_time.unit = "seconds"
        def track_count(): return 5
        """,
    )
    commits = []
    for seconds in 1.01, 1.0:
        checkout.write("torchrl/_utils.py", f"SECONDS = {seconds}\n")
        commits.append(checkout.save("Faster"))
    bench.bench(*RUN, "--no-carry", "main~2..main")
    assert stored(bench, *commits, case="extra.track_time") == [1.01, 1.0]
    assert not any(carried(bench, commit) for commit in commits)


def test_two_quiet_days_outvote_a_slow_one_and_no_stored_time_changes(bench, checkout):
    commits, run = (checkout.commit("HEAD"), change(checkout)), ("run", "--quick", "-b", STEP)
    with slow_day(bench):
        bench.bench(*run, "ALL")
    before = [bench.result_file(commit).read_bytes() for commit in commits]
    for day, slow_still in (1, True), (2, False):
        checkout.write("torchrl/_utils.py", f"DAY = {day}\n")
        checkout.save("A quiet day")
        bench.bench(*run, "--no-carry", "NEW")
        bench.bench("export", commits[1], "--csv", "times.csv")
        (row,) = csv.DictReader((bench.root / "times.csv").read_text().splitlines())
        assert (float(row["value"]) > 0.06) == slow_still
    assert [bench.result_file(commit).read_bytes() for commit in commits] == before
    assert re.search(r"\| +[34]\d\.?\d*±", bench.asv("compare", *commits))


def test_a_time_that_a_process_gives_once_is_paired_too(bench, checkout):
    on_head(
        bench,
        f"""
        {SLOW}
        def track_compiling(): return slow() * (2 if head() else 1)
        track_compiling.unit, track_compiling.judged = "seconds", "evidence"
        """,
    )
    commits = [checkout.commit("HEAD")]
    bench.asv("run", "-b", "^extra")
    commits.append(change(checkout))
    with slow_day(bench):
        bench.asv("run", "-b", "^extra")
    assert stored(bench, *commits, case="extra.track_compiling") == [1, 2]


def test_a_series_never_continues_from_a_changed_or_missing_reference(bench, checkout):
    reference = change(checkout)
    bench.bench(*RUN)
    file = bench.result_file(reference)
    content = bench.result(reference)["paired"]["content"]
    file.write_text(file.read_text().replace('"0.15.7"', '"0.15.3"').replace(content, "other"))
    later = another(checkout, "LATER")
    assert "was measured with tensordict 0.15.3" in bench.bench(*RUN, expect=2)
    checkout.git("clone", "--depth=1", checkout.path.as_uri(), str(bench.root / "shallow"))
    for command in RUN, ["publish"]:
        assert "--unshallow" in bench.bench(*command, expect=2, TORCHRL_REPO="shallow")
    assert not list(file.parent.glob(f"{later[:8]}*"))


def test_a_killed_run_keeps_what_it_finished_and_a_second_run_waits(bench, checkout, tmp_path):
    old, new = checkout.commit("HEAD"), change(checkout)
    (tmp_path / "stall").touch()
    with bench.start("torchrl-bench", *RUN, "NEW") as first:
        try:
            wait_until((tmp_path / "stalled").exists, seconds=600)
            finished = figures(bench.result(new))
            second = bench.start("torchrl-bench", *RUN, "NEW")
            plain = bench.start("asv", "run", "main^!", "-b", STEP, "--quick", "--dry-run")
            for waiting in second, plain:
                said = b""
                while b"Waiting for another process" not in said:
                    said += (more := os.read(waiting.stdout.fileno(), 1000))
                    assert more, said
        finally:
            first.send_signal(signal.SIGKILL)
            (tmp_path / "stall").unlink()
    assert "Commit 1 of 1" in second.communicate()[0]
    plain.communicate()
    assert (second.returncode, plain.returncode) == (0, 0)
    assert figures(bench.result(new)) == finished and stored(bench, old)[0] < 0.02


def test_an_interrupted_run_that_measures_again_goes_on_with_its_other_commits(
    bench, checkout, tmp_path
):
    day = tmp_path / "day"
    on_head(
        bench,
        f"""
        def track_day():
            while _utils.PLACE == 1 and os.path.exists({str(tmp_path / "stall")!r}):
                open({str(tmp_path / "stalled")!r}, "w").close()
                time.sleep(0.1)
            return int(open({str(day)!r}).read())
        """,
    )
    commits, run = [], ("run", "main~3..main", "-b", "^extra")
    for place in range(3):
        checkout.write("torchrl/_utils.py", f"PLACE = {place}\n")
        commits.append(checkout.save("Edit"))
    day.write_text("1")
    bench.asv(*run)
    day.write_text("2")
    (tmp_path / "stall").touch()
    with bench.start("asv", *run) as interrupted:
        try:
            wait_until((tmp_path / "stalled").exists, seconds=60)
        finally:
            interrupted.kill()
            (tmp_path / "stall").unlink()
    day.write_text("3")
    assert "Resuming" in bench.asv(*run)
    assert stored(bench, *commits, case="extra.track_day") == [3, 1, 2]


def test_a_measured_figure_is_never_replaced_by_a_carried_one(bench, checkout):
    on_head(bench, 'def track_it(): return 7 if "UNSEEN" in open(_utils.__file__).read() else 5')
    commits = checkout.commit("HEAD"), another(checkout, "UNSEEN")
    bench.bench(*RUN, "--no-carry", "ALL")
    bench.asv("run", "ALL", "-b", "^extra")
    assert stored(bench, *commits, case="extra.track_it") == [5, 7]


@pytest.mark.parametrize(("seconds", "shards"), [((0.2, 0.01), 2), ((-0.01, 0.02, 0.01), 1)])
def test_a_time_is_right_though_its_reference_is_under_the_floor(bench, checkout, seconds, shards):
    on_head(
        bench,
        """
        def track_time(): return _utils.SECONDS + os.getpid() % 100 * 1e-5
        track_time.unit, track_time.floor = "seconds", 0.05
        """,
    )
    commits = []
    for value in seconds:
        checkout.write("torchrl/_utils.py", f"SECONDS = {value}\n")
        commits.append(checkout.save("Edit"))
    for shard in range(1, shards + 1):
        bench.bench(*RUN, f"{commits[0]}~..main", *["--shard", f"{shard}/2"] * (shards > 1))
    if shards > 1:
        bench.bench("merge", "shards")
    assert stored(bench, *commits, case="extra.track_time") == pytest.approx(seconds, abs=0.005)


def test_export_names_its_series_and_finds_a_commit_in_an_older_one(bench, checkout):
    old, run = checkout.commit("HEAD"), ("run", "-b", "track_count")
    bench.bench(*run)
    change(checkout)
    bench.bench(*run, TORCHRL_BENCH_TENSORDICT="0.14.3")
    assert "tensordict0.14.3" in bench.bench("export", "ALL", "--csv", "all.csv")
    assert "tensordict0.14.3" not in bench.bench("export", old, "--csv", "old.csv")


@pytest.mark.parametrize("in_shard", [False, True])
def test_a_skip_clears_a_stored_failure(bench, checkout, tmp_path, in_shard):
    on_head(
        bench,
        f"""
        from .support.skips import AbsentAPI
        class Skips:
            params = [True, False]
            def setup(self, absent):
                assert os.path.exists({str(tmp_path / "mended")!r})
                raise (AbsentAPI if absent else NotImplementedError)("Not here")
            def track_it(self, absent): return 1
        """,
    )
    bench.bench(*RUN, expect=1)
    (tmp_path / "mended").touch()
    bench.bench(*RUN, *["--shard", "1/1"] * in_shard)
    if in_shard:
        bench.bench("merge", "shards")
    assert figures(bench.result(checkout.commit("HEAD"))) == {}


def test_bad_commits_and_cases_cost_only_themselves(bench, checkout):
    on_head(
        bench,
        """
        import ctypes, resource
        def time_works(): pass
        def time_segfaults(): ctypes.string_at(0)
        def time_hangs(): time.sleep(600)
        time_hangs.timeout = 2
        def time_runs_out_of_memory():
            assert open("/proc/self/oom_score_adj").read() == "1000\\n"
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + 10**8,) * 2)
            [bytearray(10**7) for _ in range(100)]
        """,
    )
    good = checkout.commit("HEAD")
    checkout.write("pyproject.toml", "[[")
    broken = checkout.save("Does not build")
    output = bench.bench(*RUN, "ALL", expect=1)
    assert all(word in output for word in ("malformed", "Segmentation", "hangs", "MemoryError"))
    assert set(figures(bench.result(broken)).values()) == {None}
    assert [name for name, value in figures(bench.result(good)).items() if value] == [
        "extra.time_works"
    ]
    file = bench.result_file(good)
    file.write_text(file.read_text()[:100])
    assert f"{file.name} is damaged" in bench.bench(*RUN, "ALL", expect=2)
    assert len(file.read_text()) == 100


def test_shards_from_machines_of_different_speed_make_one_series(bench, checkout):
    commits = [checkout.commit("HEAD"), change(checkout), another(checkout, "LATER")]
    checkout.write("pyproject.toml", "[[")
    checkout.save("The newest cannot be the reference")
    bench.bench(*RUN, "ALL", "--shard", "1/2", expect=1)
    assert "missing: 2/2" in bench.bench("merge", "shards", expect=2)
    with slow_day(bench):
        bench.bench(*RUN, "ALL", "--shard", "2/2", TORCHRL_BENCH_MACHINE="node-2")
    assert "another run" in bench.bench(*RUN, "HEAD", "--shard", "2/2", expect=2)
    shutil.copytree(bench.root / "shards" / "1-of-2", bench.root / "copy")
    assert "duplicate" in bench.bench("merge", "shards", "copy", expect=2)
    assert not list((bench.root / "results").rglob("*-*.json"))

    bench.bench("merge", "shards")
    old, slow, later = stored(bench, *commits)
    assert 2 < slow / old < 4 and 0.7 < later / slow < 1.4
    assert stored(bench, *commits, case="extra.track_count") == [5, 7, 7]
    bench.bench("merge", "shards")
    assert stored(bench, *commits) == [old, slow, later]
    assert "has a figure" in bench.bench(*RUN, "main~3..main~1")


@pytest.mark.parametrize(
    ("text", "options", "tags"),
    [
        (None, {}, "0.15.0"),
        ("0.14.0..0.15.0", {}, "0.15.0 0.14.1"),
        ("0.14.0^!", {}, "0.14.0"),
        ("ALL", {"steps": 2}, "0.15.0 0.10.0"),
        ("TAGS", {"since": "0.14.1"}, "0.15.0 0.14.1"),
        ("NEW", {"since": "0.14.0", "steps": 2}, "0.15.0 0.14.0"),
    ],
)
def test_ranges(release_repo, text, options, tags):
    found = ranges.commits(release_repo, ["main"], text, **options)
    assert found == [release_repo.commit(tag) for tag in tags.split()]


@pytest.mark.parametrize(
    ("text", "message"), [("0.15.0..0.14.0", "older one comes first"), ("a..b", "is not a range")]
)
def test_a_bad_range(release_repo, text, message):
    with pytest.raises(BenchError, match=message):
        ranges.commits(release_repo, ["main"], text)
