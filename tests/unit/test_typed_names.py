"""Patterns, ranges and lists of commits, as people type them."""

import pytest

from torchrl_bench.base.errors import BenchError
from torchrl_bench.history import ranges
from torchrl_bench.repo.git import IDENTITY, Repository
from torchrl_bench.suite import selection

NAMES = [f"losses.{loss}.time_eager('forward', 'a long enough name')" for loss in ("DQN", "SAC")]


@pytest.mark.parametrize("pattern", ["(", "('", " ( ", "^(", "a{99999999999}"])
def test_a_broken_pattern_is_no_pasted_name(pattern):
    with pytest.raises(BenchError, match="neither a case's name nor a regular expression"):
        selection.matching_names(NAMES, pattern)


def test_a_part_of_a_name_can_be_pasted():
    assert selection.matching_names(NAMES, "SAC.time_eager(") == NAMES[1:]
    assert selection.matching_names(NAMES, "('forward', ") == NAMES


def test_a_pattern_that_runs_away_is_stopped(monkeypatch):
    monkeypatch.setattr(selection, "_CPU_SECONDS", 0.1)
    with pytest.raises(BenchError, match="takes too long"):
        selection.matching_names(NAMES, "(.*)*x$")
    assert selection.matching_names(NAMES, "(?i)dqn|ppo") == NAMES[:1]


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    repo = Repository(tmp_path_factory.mktemp("rl"))
    repo.git("init", "--initial-branch=main")
    for tag, subject in ("v1.0.0", "main is fixed (#12)"), ("v1.1.0", "Bob's"), ("v2.0.0", "Add"):
        repo.git("commit", "--no-gpg-sign", "--allow-empty", "-m", subject, env=IDENTITY)
        repo.git("tag", tag)
    for branch, start in ("ann's-fix", "v1.0.0"), ("bob's-fix", "v1.1.0"), ("3.0.0-fix", "v1.0.0"):
        repo.git("branch", branch, start)
    return repo


@pytest.fixture
def listed(repo, tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "list.txt").write_bytes(text.encode(encoding))
        return ranges.of_hashfile(repo, f"HASHFILE:{tmp_path / 'list.txt'}")

    return read


def test_a_hashfile_takes_comments_and_git_s_log(repo, listed):
    new, middle, old = repo.first_parents("main")
    assert listed(repo.git("log", "--oneline", "--decorate")) == [new, middle, old]
    assert listed(repo.git("log", "--oneline")) == [new, middle, old]
    assert listed(f"# Old\r\n\r\n1.0.0  # first\r\n{new}\r\n", "utf-8-sig") == [old, new]
    assert listed(f"{new} {old[:8]} v1.1.0") == [new, old, middle]


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("", "utf-8", " lists no commit"),
        ("# Only this\n", "utf-8", " lists no commit"),
        ("v1.0.0\n\nv9\n", "utf-8", ", line 3: .* no commit 'v9'"),
        ("v1.0.0 mian", "utf-8", ", line 1: .* no commit 'mian'"),
        ("{} 0123456789", "utf-8", ", line 1: .* no commit '0123456789'"),
        ("v1.0.0\n", "utf-16", " is not UTF-8"),
    ],
)
def test_a_bad_hashfile_is_named_with_its_line(repo, listed, text, encoding, message):
    with pytest.raises(BenchError, match=f"list.txt{message}"):
        listed(text.format(repo.commit("main")), encoding)


@pytest.mark.parametrize(
    ("text", "branch", "tags"),
    [
        ("bob's-fix^!", "main", ["v1.1.0"]),
        ("ann's-fix..bob's-fix", "main", ["v1.1.0"]),
        ('--grep="is fixed" main', "main", ["v1.0.0"]),
        ("ALL", "bob's-fix", ["v1.1.0", "v1.0.0"]),
        ("ALL", "3.0.0-fix", ["v1.0.0"]),
    ],
)
def test_a_branch_may_have_any_name(repo, tmp_path, text, branch, tags):
    found = ranges.commits(repo, [branch], text)
    assert found == [repo.commit(tag) for tag in tags]
