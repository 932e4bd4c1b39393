"""The commands behind the workflows' steps, against a mock of GitHub's API."""

import http.server
import json
import re
import shutil
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import pytest
from conftest import Checkout, change, on_head, serving
from markdown_it import MarkdownIt

from torchrl_bench.base import paths
from torchrl_bench.gate import report
from torchrl_bench.gate.outcome import Outcome
from torchrl_bench.github import event, issue, results
from torchrl_bench.github.comment import AUTHOR, Api
from torchrl_bench.measure.verdicts.tally import CaseResult
from torchrl_bench.repo.commit import Commit
from torchrl_bench.stats.decision import Interval, Verdict
from torchrl_bench.suite.catalog import Case

HEAD = "b" * 40


def runner(tmp_path, payload):
    (tmp_path / "event.json").write_text(json.dumps(payload))
    files = {"EVENT_PATH": "event.json", "STEP_SUMMARY": "summary", "OUTPUT": "output"}
    return {f"GITHUB_{name}": tmp_path / file for name, file in files.items()}


def pull_request(base, head, *labels):
    sides = {"base": {"sha": base}, "head": {"sha": head}}
    return {"pull_request": {**sides, "labels": [{"name": name} for name in labels]}}


def github(posts):
    """A mock that lists and adds to `posts`, which are by route."""

    class GitHub(http.server.BaseHTTPRequestHandler):
        def answer(self):
            route = urlsplit(self.path).path.removeprefix("/repos/up/rl")[1:]
            reply = entries = posts.setdefault(route, [])
            if self.command == "POST":
                reply = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                reply |= {"number": len(entries) + 1, "state": "open", "user": {"login": AUTHOR}}
                entries.append(reply)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_GET = do_POST = answer

    return GitHub


def api_variables(url):
    variables = {"API_URL": url, "REPOSITORY": "up/rl", "TOKEN": "secret"}
    return {f"GITHUB_{name}": value for name, value in variables.items()} | {"no_proxy": "*"}


def test_the_gate_step_writes_a_summary_and_obeys_the_label(project, checkout, tmp_path):
    on_head(project, "def time_it(): time.sleep(0.03 if head() else 0.01)")
    base, head = checkout.commit("HEAD"), change(checkout)
    variables = runner(tmp_path, pull_request(base, head, "bug", "Accept-Slowdown"))
    step = ("--repo", checkout.path, "github")
    project.bench(*step, "gate", "report", "--options=--quick -b '^extra'", **variables)
    assert re.search(
        r"(?s)pass\n.*\(accepted\).*\n1 slower \(1 accepted", (tmp_path / "summary").read_text()
    )
    project.bench(*step, "cache", **variables)
    outputs = dict(line.split("=", 1) for line in (tmp_path / "output").read_text().splitlines())
    assert outputs["compared"] == "true" and outputs["path"] == str(paths.cache())
    assert outputs["key"].startswith(outputs["prefix"])
    unlabelled = event.gate_arguments(pull_request(base, head, "bug"), "accept-slowdown")
    assert unlabelled == [base, head, "--merge-base"]

    # The next gate would read this file, and could not run.
    checkout.write("torchrl-bench.toml", "[[threshold]]")
    checkout.save("Mistype")
    assert "It has no cases" in project.bench(*step, "gate", "report", expect=2, **variables)


def test_a_pull_request_traces_nothing_on_base_after_a_run_on_main(project, checkout, tmp_path):
    on_head(project, "def time_it(): head()")
    step = ("--repo", checkout.path, "github")
    options = "--options=--quick --affected -b '^extra'"

    def keys(run, options):
        project.bench(*step, "cache", options, **runner(tmp_path, {}), GITHUB_RUN_ID=run)
        return dict(line.split("=", 1) for line in (tmp_path / "output").read_text().splitlines())

    first, second = keys("1", options), keys("2", f"{options} --shard 1/2")
    assert {name for name in first if first[name] != second[name]} == {"traces-key"}
    assert first["traces-key"].startswith(second["traces-prefix"])

    assert "Tracing 1 case on head" in project.bench(*step, "trace", options, GITHUB_RUN_ID="1")
    variables = runner(tmp_path, pull_request(checkout.commit("HEAD"), change(checkout)))
    output = project.bench(*step, "gate", "report", options, **variables, GITHUB_RUN_ID="2")
    assert "Tracing 1 case on head" in output and "on base" not in output


def test_a_job_that_is_run_again_obeys_the_current_labels(project, checkout, tmp_path):
    on_head(project, "def time_it(): time.sleep(0.03 if head() else 0.01)")
    base, head = checkout.commit("HEAD"), change(checkout)
    variables = runner(tmp_path, pull_request(base, head, "accept-slowdown"))
    with serving(github({"issues/7/labels": [{"name": "bug"}]})) as url:
        project.bench("github", "labels", 7, **variables, **api_variables(url))
    labels = "--" + (tmp_path / "output").read_text().strip()
    options = "--options=--quick -b '^extra'", labels
    project.bench("--repo", checkout.path, "github", "gate", "r", *options, expect=1, **variables)


@pytest.fixture
def comment(project, tmp_path):
    """Runs the step, and returns the text of our comments on the one open pull request."""
    marked = {"id": 1, "user": {"login": "forger"}, "body": "<!-- torchrl-bench 5 -->"}
    comments = [marked] + [{"id": n, "user": None, "body": ""} for n in range(2, 150)]

    class GitHub(http.server.BaseHTTPRequestHandler):
        def answer(self):
            assert self.headers["Authorization"] == "Bearer secret"
            url = urlsplit(self.path)
            route, query = url.path.removeprefix("/repos/up/rl/"), parse_qs(url.query)
            if self.command != "GET":
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if (self.command, route) == ("GET", "pulls"):
                assert query["head"] == ["fork:a&b"]
                reply = [{"number": 7, "head": {"sha": HEAD}}]
            elif (self.command, route) == ("GET", "issues/7/comments"):
                reply = comments[100 * (int(query["page"][0]) - 1) :][:100]
            elif (self.command, route) == ("POST", "issues/7/comments"):
                reply = comments.append(
                    {"id": 150, "user": {"login": "github-actions[bot]"}, **body}
                )
            else:
                assert (self.command, route) == ("PATCH", "issues/comments/150")
                reply = comments[-1].update(body)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_GET = do_POST = do_PATCH = answer

    def step(**changes):
        run = {
            **{"event": "pull_request", "conclusion": "failure", "workflow_id": 5},
            **{"head_sha": HEAD, "head_branch": "a&b", "html_url": "https://example.org/run"},
            "head_repository": {"owner": {"login": "fork"}},
        }
        with serving(GitHub) as url:
            variables = runner(tmp_path, {"workflow_run": run | changes})
            project.bench("github", "comment", tmp_path / "got", **variables, **api_variables(url))
        return [entry["body"] for entry in comments[149:]]

    return step


def test_a_job_that_left_no_report_is_not_hidden_by_one_that_passed(comment, tmp_path):
    commit = Commit("topic", HEAD, "Subject")
    report.write(Outcome(1.05, commit, commit, identical=True), tmp_path / "got" / "cpu")
    assert "A job failed" in comment()[0] and "A job failed" not in comment(conclusion="success")[0]


def test_one_comment_is_kept_up_to_date_and_the_report_stays_data(comment, tmp_path):
    text = "` </details><img src=x> [link](x) @someone\n\n# Title"
    case = Case(text, (), 0, ("gate",), "1", text, 1, False)
    slower = CaseResult(case, Verdict.SLOWER, Interval(2, 1.9, 2.1), (0.7,), 1, note=text)
    commit = Commit(text, HEAD, text)
    outcome = Outcome(
        1.05, commit, commit, (slower,), notes=(text,), variables={"TORCHRL_BENCH_TORCH": text}
    )
    folder = tmp_path / "got" / "artifact"
    report.write(outcome, folder)
    (folder / "report.md").write_text("Forged")
    assert comment(head_sha="c" * 40) == comment(conclusion="cancelled") == []
    assert comment(conclusion="action_required") == []

    (body,) = comment()
    assert "Benchmarks: fail" in body and "Forged" not in body
    html = MarkdownIt("commonmark").enable("table").render(body)
    outside_code = re.sub(r"<code.*?</code>", "", html, flags=re.DOTALL)
    assert not re.search("<img|@someone|Title", outside_code) and outside_code.count("<a ") == 1

    report.write(replace(outcome, results=(), identical=True), tmp_path / "got" / "gpu")
    assert re.findall("Benchmarks: (.*)", comment()[0]) == ["fail", "pass"]
    report.write(replace(outcome, head=replace(commit, hash="c" * 40)), folder)
    assert "for a different commit" in "".join(comment())
    (folder / "report.json").write_text('{"version": 1, "factor": NaN}')
    (body,) = comment()
    assert "Benchmarks: error" in body and "is damaged" in body


def test_an_issue_lists_each_step_once_and_as_text(monkeypatch):
    posts = {"issues": []}
    monkeypatch.setenv("no_proxy", "*")
    a, b, c = (issue.Notice(case=name, commits=[HEAD], text="```\n@someone") for name in "abc")
    with serving(github(posts)) as url:
        api = Api(url.rstrip("/"), "secret")
        assert issue.post(api, [a], "@owner") == "Opened issue 1."
        assert issue.post(api, [a, b]) == "Commented on issue 1."
        posts["issues"][0]["state"] = "closed"
        assert issue.post(api, [a, b]) == "There is no new step."
        assert issue.post(api, [a, b, c]) == "Opened issue 2."
    html = MarkdownIt("commonmark").render(posts["issues"][0]["body"])
    assert re.findall(r"@\w+", re.sub("(?s)<code.*?</code>", "", html)) == ["@owner"]


def test_the_gate_takes_its_thresholds_from_base(project, checkout):
    on_head(project, "def time_it(): time.sleep(0.03 if head() else 0.01)")
    checkout.write("torchrl-bench.toml", '[[threshold]]\ncases="^extra"\nfactor=9\nreason="Why"')
    checkout.save("Loosen")
    base = checkout.commit("HEAD")
    checkout.git("checkout", "-b", "topic")
    checkout.write("torchrl-bench.toml", "Not read")
    gate = "gate", base, change(checkout), "--quick", "-b", "^extra"
    assert "Its own factor is 9: Why" in project.bench("--repo", checkout.path, *gate)


def test_the_gate_takes_accepted_steps_from_the_main_branch(project, checkout):
    on_head(project, "def track_it(): return int(head())\ntrack_it.unit = 'bytes'")
    base, culprit = checkout.commit("HEAD"), change(checkout)
    checkout.git("checkout", "-b", "topic")
    entry = f'[[accepted]]\ncases="^extra"\ncommit="{culprit}"\nratio=inf\nreason="Why"'
    checkout.write("torchrl-bench.toml", entry)
    gate = "--repo", checkout.path, "gate", base, checkout.save("Accept"), "--quick", "-b", "^extra"
    project.bench(*gate, expect=1)
    checkout.git("branch", "--force", "main")
    assert "Accepted: Why" in project.bench(*gate)
    # A fork's own main is the pull request.
    checkout.git("update-ref", "refs/remotes/upstream/main", base)
    project.bench(*("upstream/main" if word == base else word for word in gate), expect=1)


def test_results_are_pushed_onto_a_branch_that_has_moved(tmp_path):
    origin, ours = Checkout(tmp_path / "origin"), Checkout(tmp_path / "ours")
    origin.write("README.md", "Words\n")
    origin.git("init", "--initial-branch=main")
    origin.git("config", "receive.denyCurrentBranch", "ignore")
    origin.save("Start")
    origin.git("clone", "--depth=1", origin.path.as_uri(), str(ours.path))
    ours.git("checkout", "--detach")
    origin.save("Meanwhile")
    shutil.copytree(paths.PROJECT / "results", ours.path / "nightly")
    assert "Pushed" in results.push(ours, ours.path / "nightly", "main")
    assert origin.git("log", "--format=%s").split("\n") == ["Add results", "Meanwhile", "Start"]
    assert "no new results" in results.push(ours, ours.path / "nightly", "main")


@pytest.mark.full
def test_a_new_step_is_bisected_and_is_accepted_only_up_to_its_size(project, checkout, tmp_path):
    on_head(project, "def time_it(): time.sleep(0.03 if head() else 0.01)")
    base, culprit = checkout.commit("HEAD"), change(checkout)
    checkout.write("torchrl/later.py", "x = 1")
    later, posts = checkout.save("Later"), {}
    Checkout(project.root).git("init")
    repo, case = ("--repo", checkout.path), ("--quick", "-b", "^extra")
    for commit in "HEAD", base:
        project.bench(*repo, "run", f"{commit}^!", *case)

    def notices():
        project.bench(*repo, "github", "steps", tmp_path / "steps.json")
        return json.loads((tmp_path / "steps.json").read_text())

    def tell():
        with serving(github(posts)) as url:
            return project.bench("github", "issue", tmp_path / "steps.json", **api_variables(url))

    (notice,) = notices()
    assert notice["commits"][1] == culprit and "Opened issue 1." in tell()
    stored, _, bisected = posts["issues"][0]["body"].partition("Bisected:")
    assert "Likely cause: time_it" in stored and "ms on test-machine" in stored
    assert f"{culprit[:8]} Change" in bisected and "time_it at" in bisected

    # Another processor starts another series, which sees the step between other commits.
    for file in list((project.root / "results-other").rglob("*-paired-*.json")):
        result = json.loads(file.read_text())
        result["env_name"] += "0"
        file.with_stem(file.stem + "0").write_text(json.dumps(result))
        file.unlink()
    project.bench(*repo, "run", f"{culprit}^!", *case)
    project.bench(*repo, "run", f"{base}^!", *case)
    assert [notice["commits"] for notice in notices()] == [[culprit, later]]
    assert "no new step" in tell()

    for ratio, code in (1.5, 1), (4, 0):
        entry = f'[[accepted]]\ncases="^extra"\ncommit="{culprit}"\nratio={ratio}\nreason="Why"'
        (project.root / "torchrl-bench.toml").write_text(entry)
        project.bench(*repo, "gate", base, culprit, *case, expect=code)
    assert notices() == []
