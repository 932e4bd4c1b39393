"""Keeps one issue on the history's open steps. Each new step notifies its subscribers once."""

import itertools
import re
from collections.abc import Sequence

from pydantic import BaseModel

from ..base import store
from ..gate.report.as_markdown import LIMIT, block
from .comment import AUTHOR, Api

TITLE = "The nightly benchmarks stepped up"
_LONGEST = 3000
"""A finding's text is cut to this length first, because `block` would keep only its end."""
_MARKER = re.compile(r"<!-- torchrl-bench steps ([\w ]+) -->")


class Notice(BaseModel):
    """An open step. It comes from the job that ran TorchRL's code, so it is shown only as text."""

    case: str
    commits: list[str]
    """The first commit that has the step in each series that saw it, and the bisected one."""
    text: str
    finding: str = ""
    """The title that this step shares with the others of the same cause."""

    @property
    def keys(self) -> set[str]:
        return {store.key(self.case, commit)[:10] for commit in self.commits}


def post(api: Api, notices: Sequence[Notice], mention: str = "") -> str:
    """Adds the steps that no issue has listed to the open issue, or to a new one."""
    listed: set[str] = set()
    still_open = None
    for issue in api.items("issues", state="all", creator=AUTHOR):
        if keys := _keys(issue["user"], issue["body"]):
            listed |= keys
            for comment in api.items(f"issues/{issue['number']}/comments"):
                listed |= _keys(comment["user"], comment["body"])
            if issue["state"] == "open":
                still_open = still_open or issue["number"]
    if not (new := [notice for notice in notices if not notice.keys & listed]):
        return "There is no new step."
    body = _body(new, mention)
    if still_open:
        # An edit would notify nobody.
        api.call("POST", f"issues/{still_open}/comments", {"body": body})
        return f"Commented on issue {still_open}."
    return f"Opened issue {api.call('POST', 'issues', {'title': TITLE, 'body': body})['number']}."


def _keys(user: dict[str, str] | None, body: str | None) -> set[str]:
    marker = _MARKER.match(body or "")
    return set(marker[1].split()) if marker and user and user["login"] == AUTHOR else set()


def _body(notices: Sequence[Notice], mention: str) -> str:
    keys = " ".join(sorted({key for notice in notices for key in notice.keys}))
    text = (
        f"<!-- torchrl-bench steps {keys} -->\nNew steps: {len(notices)}. Fix them, or accept "
        f"them in `torchrl-bench.toml`. {mention}"
    )
    findings = [
        list(group) for _, group in itertools.groupby(notices, lambda n: n.finding or n.case)
    ]
    for shown, (first, *others) in enumerate(findings):
        lines = [first.finding, first.text, *(other.text.partition("\n")[0] for other in others)]
        told = "\n".join(filter(None, lines))
        longer = f"{text}\n\n{block(told[:_LONGEST])}"
        if len(longer.encode()) > LIMIT:
            return f"{text}\n\nThe site has the other {len(findings) - shown}."
        text = longer
    return text
