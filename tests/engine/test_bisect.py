"""The `bisect` command."""

from conftest import change, on_head

from torchrl_bench.bisect import run
from torchrl_bench.repo.git import IDENTITY


def test_the_command_names_the_commit_and_nobody_on_a_flat_range(project, checkout):
    on_head(project, "def time_it(): _utils.work()")
    commits = []
    for subject, source in (
        ("Fast", "def work(): __import__('time').sleep(0.01)"),
        ("Nothing", "X = 1"),
        ("Breaks the import", "raise ImportError('on purpose')"),
        ("Slows it", None),
    ):
        if source:
            checkout.append("torchrl/_utils.py", f"\n{source}\n")
        else:
            checkout.git("checkout", commits[1], "--", "torchrl")
            checkout.append("torchrl/_utils.py", "def work(): __import__('time').sleep(0.03)\n")
        commits.append(checkout.save(subject))

    def bisect(good, bad, expect):
        options = ("-b", "^extra", "--factor", "1.5", "--repo", checkout.path)
        return project.bench("bisect", commits[good], commits[bad], *options, expect=expect)

    output = bisect(0, 3, expect=0)
    assert output.splitlines()[-1].endswith(commits[3])
    assert "Slows it" in output and "work at torchrl/_utils.py" in output
    assert f"or {commits[2][:8]} Breaks the import" in output
    flat = bisect(0, 1, expect=1)
    assert "is flat" in flat and not any(commit[:8] in flat.splitlines()[-1] for commit in commits)
    assert "older commit first" in bisect(1, 0, expect=2)


def test_a_branch_that_has_merged_main_is_searched_from_its_fork(checkout):
    fork, main = checkout.commit("HEAD"), change(checkout)
    checkout.git("checkout", "-b", "topic", fork)
    checkout.write("torchrl/new.py", "X = 1\n")
    first = checkout.save("First")
    checkout.git("merge", "--no-gpg-sign", "--no-edit", "main", env=IDENTITY)
    path = run._path(checkout, "torchrl", "main", "topic")
    assert path == [main, fork, first, checkout.commit("topic")]
