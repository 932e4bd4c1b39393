"""What a job is told by its runner, and tells it back."""

import json
import os
from pathlib import Path
from typing import Any

from ..base.errors import BenchError


def variable(name: str) -> str:
    if value := os.environ.get(name):
        return value
    raise BenchError(f"{name} is not set. This command is for a job of GitHub Actions.")


def payload() -> dict[str, Any]:
    file = variable("GITHUB_EVENT_PATH")
    try:
        return dict(json.loads(Path(file).read_bytes()))
    except (ValueError, TypeError):
        raise BenchError(f"{file} holds no event. Check GITHUB_EVENT_PATH.") from None


def append(name: str, text: str) -> None:
    """To the file that a variable such as GITHUB_OUTPUT names."""
    with Path(variable(name)).open("a", encoding="utf-8", errors="replace") as stream:
        stream.write(text + "\n")


def gate_arguments(event: dict[str, Any], accept_label: str) -> list[str]:
    if request := event.get("pull_request"):
        # GitHub's labels ignore case.
        labels = [label["name"].casefold() for label in request["labels"]]
        accept = ["--accept", "."] * (accept_label.casefold() in labels)
        return [request["base"]["sha"], request["head"]["sha"], "--merge-base", *accept]
    if group := event.get("merge_group"):
        # Its pull requests were gated, and their labels do not reach it.
        return [group["base_sha"], group["head_sha"], "--accept", "."]
    if after := event.get("after"):
        # What is pushed is past refusing. The run shows it, and fills the cache for pull requests.
        return [f"{after}^", after, "--accept", "."]
    raise BenchError("The gate runs on pull_request, merge_group and push. Use one of them.")
