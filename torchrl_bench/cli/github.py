"""`torchrl-bench github`: one command for each step of the workflows."""

import argparse
import json
import os
import platform
import re
import shlex
import sys
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ..base import output, paths, pins, schema, store, usage
from ..base.errors import BenchError
from ..base.progress import Terminal
from ..gate.report import from_json
from ..github import comment, event, issue, results
from ..project import Project, nightly
from ..repo.git import Repository
from ..repo.source import open_history
from .commands import ALL, FOR_CI, Commands

_DAYS_KEPT = 7
"""Older traces are removed. Each run saves what it restored, so the cache would grow forever."""


def register(commands: Commands) -> None:
    steps = commands.add(
        "github",
        FOR_CI,
        "Run a step of the GitHub Actions workflows.",
        ALL,
        "The step `gate`: as that command. Others: 0: done. 2: an error.",
    ).add_subparsers(required=True)
    gate = steps.add_parser("gate", help="gate the event's commits, and write the job summary")
    gate.add_argument("report", metavar="DIR")
    gate.add_argument("--accept-label", default="accept-slowdown", metavar="NAME")
    gate.add_argument("--labels", default="", metavar="JSON", help="in place of the event's")
    gate.set_defaults(run=_gate)
    labels = steps.add_parser("labels", help="give a pull request's current labels")
    labels.add_argument("number", type=int, metavar="NUMBER")
    labels.set_defaults(run=_labels)
    cache = steps.add_parser("cache", help="give the paths and keys of the caches")
    cache.set_defaults(run=_cache)
    trace = steps.add_parser("trace", help="cache the traces of HEAD, for pull requests")
    trace.set_defaults(run=_trace)
    for step in gate, cache, trace:
        step.add_argument("--options", default="", help="of `torchrl-bench gate`, as one argument")
    post = steps.add_parser("comment", help="comment with the reports in a folder")
    post.add_argument("reports", metavar="DIR")
    post.set_defaults(run=_comment)
    find = steps.add_parser("steps", help="write the history's open steps to a file")
    find.add_argument("file", metavar="FILE")
    find.add_argument("--bisect", type=int, default=2, metavar="N", help="at most so many spans")
    find.set_defaults(run=_steps)
    tell = steps.add_parser("issue", help="add that file's new steps to an issue")
    tell.add_argument("file", metavar="FILE")
    tell.add_argument("--mention", default="", metavar="TEXT", help="such as @org/team")
    tell.set_defaults(run=_issue)
    push = steps.add_parser("push-results", help="commit and push a results folder")
    push.add_argument("results", metavar="DIR")
    push.add_argument("branch", metavar="BRANCH")
    push.set_defaults(run=_push)


def _options(args: argparse.Namespace) -> list[str]:
    try:
        return shlex.split(args.options)
    except ValueError as error:
        raise BenchError(f"The options do not parse: {error}. Check their quotes.") from None


def _gate(args: argparse.Namespace) -> int:
    from . import main

    options = _options(args)
    try:
        labels = TypeAdapter(list[str]).validate_json(args.labels) if args.labels else None
    except ValidationError:
        raise BenchError('--labels takes a list of names in JSON, such as ["bug"].') from None
    folder = paths.from_user(args.report)
    commits = event.gate_arguments(event.payload(), args.accept_label, labels)
    # HEAD is the merge commit. Check its thresholds: once merged, a mistake stops every later gate.
    Project.open(args.settings).thresholds("HEAD")
    code = main(["gate", *commits, *options, "--report", str(folder)], args.settings)
    if (folder / "report.md").exists():
        event.append("GITHUB_STEP_SUMMARY", (folder / "report.md").read_text(encoding="utf-8"))
    # Identical commits pass with nothing installed, and that cache is not worth saving.
    compared = code in (0, 1) and not from_json.read(folder / "report.json").identical
    event.append("GITHUB_OUTPUT", f"compared={str(compared).lower()}")
    return code


def _trace(args: argparse.Namespace) -> int:
    from . import main

    # Remove old traces first, so that those which HEAD still needs are made again.
    with store.measuring():
        usage.remove_old_files("traces", _DAYS_KEPT * 24 * 3600)
    return main(["gate", "HEAD", "HEAD", *_options(args), "--trace-only"], args.settings)


def _labels(args: argparse.Namespace) -> int:
    names = [label["name"] for label in _api().items(f"issues/{args.number}/labels")]
    event.append("GITHUB_OUTPUT", f"labels={json.dumps(names)}")
    return 0


def _cache(args: argparse.Namespace) -> int:
    """Writes the cache's path and keys to the step's output.

    One key covers what is slow to make: the environment and the native extension. The traces have a
    key that is new in each run, since a saved cache cannot be replaced.
    """
    project = Project.open(args.settings)
    parts: list[object] = [sys.version, sys.base_prefix, platform.machine(), platform.libc_ver()]
    parts += [project.environment.installation, pins.FILE.read_text()]
    location, native = args.settings.repo, None
    if location and Path(location).is_dir():
        native = open_history(location).repository.object_id("HEAD:torchrl/csrc")
    prefix = f"torchrl-bench-{store.key(parts)}-"
    lines = [f"path={paths.cache()}", f"prefix={prefix}", f"key={prefix}{store.key(native)}"]
    # Other options may select other cases. Each shard traces those of all shards.
    selecting = re.sub(r"--shard[ =]+\S+", "", args.options).split()
    traces = f"torchrl-bench-traces-{store.key(parts, selecting)}-"
    run = "-".join(os.environ.get(f"GITHUB_RUN_{name}", "0") for name in ("ID", "ATTEMPT"))
    lines += [f"traces-prefix={traces}", f"traces-key={traces}{run}-{store.key(args.options)}"]
    event.append("GITHUB_OUTPUT", "\n".join(lines))
    return 0


def _comment(args: argparse.Namespace) -> int:
    run = event.payload().get("workflow_run")
    if not run:
        raise BenchError("Comment from a workflow that runs on workflow_run.")
    Terminal().say(comment.post(_api(), run, paths.from_user(args.reports)))
    return 0


def _api() -> comment.Api:
    url = f"{event.variable('GITHUB_API_URL')}/repos/{event.variable('GITHUB_REPOSITORY')}"
    return comment.Api(url, event.variable("GITHUB_TOKEN"))


def _steps(args: argparse.Namespace) -> int:
    for found in nightly.notices(Project.open(args.settings), max(args.bisect, 0)):
        output.write(args.file, json.dumps([n.model_dump() for n in found]))
    return 0


def _issue(args: argparse.Namespace) -> int:
    remedy = "Run `torchrl-bench github steps` again."
    notices = schema.read_json(paths.from_user(args.file), list[issue.Notice], remedy)
    Terminal().say(issue.post(_api(), notices, args.mention))
    return 0


def _push(args: argparse.Namespace) -> int:
    Terminal().say(results.push(Repository(Path.cwd()), paths.from_user(args.results), args.branch))
    return 0
