"""Keeps one comment on a pull request up to date."""

import itertools
import json
import urllib.error
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from ..base.errors import BenchError
from ..gate import shards
from ..gate.outcome import Outcome
from ..gate.report import as_markdown, from_json
from ..stats.decision import DEFAULT_FACTOR
from .event import WorkflowRun

AUTHOR = "github-actions[bot]"
_NOT_RUN = ("action_required", "cancelled", "skipped", "stale")
_PAGE = 100
_MOST_GATES = 8


@dataclass(frozen=True)
class Api:
    """GitHub's REST API for one repository."""

    url: str
    token: str = field(repr=False)

    def call(self, method: str, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}/{path}", data, method=method)
        request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        request.add_header("Accept", "application/vnd.github+json")
        request.add_header("Content-Type", "application/json")
        try:
            with urllib.request.urlopen(request, timeout=60) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            remedy = "Run the job again."
            if error.code in (401, 403, 404):
                remedy = (
                    "The job needs `pull-requests: read` for labels, `pull-requests: write` for a "
                    "comment, or `issues: write` for an issue."
                )
            if error.code == 410:
                remedy = "Turn issues on in the repository's settings."
            raise BenchError(f"GitHub answered {method} {path} with {error}. {remedy}") from None
        except (OSError, ValueError) as error:
            raise BenchError(f"{self.url} is unreachable ({error}). Run the job again.") from None

    def items(self, path: str, **query: str) -> Iterator[Any]:
        """The items of a list, over all its pages."""
        for page in itertools.count(1):
            items = self.call(
                "GET", f"{path}?{urlencode(query | {'per_page': _PAGE, 'page': page})}"
            )
            yield from items
            if len(items) < _PAGE:
                return


def _outcomes(folder: Path, head: str) -> list[Outcome]:
    """One outcome for each gate of the run, such as one on a CPU and one on a GPU.

    The pull request's code wrote this folder. Only report.json is read, and only as data.
    """
    reports = sorted(file for file in folder.rglob("report.json") if not file.is_symlink())
    try:
        if not reports:
            raise BenchError("The gate left no report. Its log says why.")
        outcomes = []
        by_plan: dict[str, list[tuple[Path, Outcome]]] = {}
        for file in reports:
            outcome = from_json.read(file)
            if outcome.shard:
                by_plan.setdefault(outcome.shard.plan, []).append((file, outcome))
            else:
                outcomes.append(outcome)
        outcomes += map(shards.merge_outcomes, by_plan.values())
        if any(outcome.head and outcome.head.hash != head for outcome in outcomes):
            raise BenchError("The report is for a different commit from the one that was run.")
    except BenchError as error:
        return [Outcome(DEFAULT_FACTOR, error=str(error))]
    return sorted(outcomes, key=lambda outcome: -outcome.exit_code)[:_MOST_GATES]


def post(api: Api, run: WorkflowRun, folder: Path) -> str:
    """Comments with the reports in `folder`. Returns a message for the job's log."""
    if run["event"] != "pull_request" or run["conclusion"] in _NOT_RUN:
        return "That run has no verdict on a pull request."
    if not (source := run["head_repository"]):
        return "The pull request's repository is gone."
    # Ask GitHub for the pull requests: a report could name any, and a fork's event lists none.
    branch = f"{source['owner']['login']}:{run['head_branch']}"
    numbers = [
        request["number"]
        for request in api.items("pulls", state="open", head=branch)
        if request["head"]["sha"] == run["head_sha"]
    ]
    if not numbers:
        return "No open pull request is at that commit any more."
    marker = f"<!-- torchrl-bench {run['workflow_id']} -->"
    outcomes = _outcomes(folder, run["head_sha"])
    if run["conclusion"] != "success" and not any(outcome.exit_code for outcome in outcomes):
        error = "A job failed, and no report says why. See its log."
        outcomes.insert(0, Outcome(DEFAULT_FACTOR, error=error))
    text = "\n".join(as_markdown.render(o, as_markdown.LIMIT // len(outcomes)) for o in outcomes)
    body = {"body": f"{marker}\n{text}\n[The run, with the whole report]({run['html_url']})"}
    for number in numbers:
        ours = (
            comment["id"]
            for comment in api.items(f"issues/{number}/comments")
            if (comment["user"] or {}).get("login") == AUTHOR and comment["body"].startswith(marker)
        )
        if existing := next(ours, None):
            api.call("PATCH", f"issues/comments/{existing}", body)
        else:
            api.call("POST", f"issues/{number}/comments", body)
    return f"Commented on pull request {', '.join(map(str, numbers))}."
