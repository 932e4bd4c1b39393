"""Runs plain `asv continuous C^ C` on commits of a TorchRL clone, and prints a table of them.

Each commit gets a folder with its reports and output. The same command resumes.
"""

import argparse
import json
import shutil
import statistics
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from torchrl_bench.base import paths
from torchrl_bench.base.errors import BenchError
from torchrl_bench.calibration import continuous
from torchrl_bench.repo.git import Repository


def commits(repo: Repository, names: list[str]) -> list[str]:
    """A range stands for its first-parent commits that change torchrl/, oldest first."""
    found = []
    for name in names:
        if ".." in name:
            found += repo.git(
                "rev-list", "--first-parent", "--reverse", name, "--", "torchrl"
            ).split()
        else:
            found.append(repo.commit(name))
    return [commit[:9] for commit in found]


def gate(args: argparse.Namespace, commit: str, busy: bool) -> None:
    running = args.out / "running"
    shutil.rmtree(running, ignore_errors=True)
    running.mkdir(parents=True)
    if args.no_traces:
        shutil.rmtree(paths.cache("traces"), ignore_errors=True)
    sides = (commit, f"{commit}^") if args.reverse else (f"{commit}^", commit)
    run = continuous.run(args.repo, *sides, reports=running, busy=busy)
    (running / "output.txt").write_text(run.output)
    facts = {"exit_code": run.exit_code, "seconds": run.seconds, "busy": busy}
    (running / "run.json").write_text(json.dumps(facts))
    running.rename(args.out / commit)
    summary = run.report.get("summary", "No report.")
    print(
        f"{commit} exit {run.exit_code}, {run.seconds:.0f} s{', busy' * busy}: {summary}",
        flush=True,
    )


def _read(file: Path) -> dict[str, Any]:
    return dict(json.loads(file.read_text())) if file.exists() else {}


def table(folders: list[Path]) -> str:
    runs = {folder.name: _read(folder / "run.json") for folder in folders}
    codes = Counter(run["exit_code"] for run in runs.values())
    seconds = {commit: run["seconds"] for commit, run in runs.items()}
    slowest, lines = max(seconds, key=seconds.__getitem__), Counter[str]()
    for report in (_read(folder / "report.json") for folder in folders):
        lines.update(report.get("changed_lines", {}))
        lines["unmeasured"] += sum(len(entry["lines"]) for entry in report.get("unmeasured", ()))

    def share_without(*parts: str) -> str:
        total = lines["total"]
        return f"{1 - sum(lines[part] for part in parts) / total:.0%}" if total else ""

    rows = {
        "": f"{len(runs)} commits, {sum(run['busy'] for run in runs.values())} with a neighbour",
        "---": "---",
        "pass, fail, exit 2": f"{codes[0]}, {codes[1]}, {len(runs) - codes[0] - codes[1]}",
        "median time": f"{statistics.median(seconds.values()):.0f} s",
        "slowest": f"{seconds[slowest]:.0f} s ({slowest})",
        "changed statements": f"{lines['total']:,}",
        "timed by cases": share_without("unmeasured", "on_head_only", "by_tests"),
        "by those, or by tests on both sides": share_without("unmeasured", "on_head_only"),
        "by those, or by tests that only head can run": share_without("unmeasured"),
        "did not pass": " ".join(commit for commit, run in runs.items() if run["exit_code"]),
    }
    return "\n".join(f"| {title} | {cell} |" for title, cell in rows.items() if cell)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("commits", nargs="+", help="commits, or ranges such as A..B")
    option("--repo", type=paths.from_user, required=True, help="a clone of pytorch/rl")
    option("--out", type=paths.from_user, required=True, help="the folder for the reports")
    option("--no-traces", action="store_true", help="empty the trace cache before each run")
    option("--reverse", action="store_true", help="take the commit as base, and its parent as head")
    option("--busy", action="store_true", help="give every other run a busy neighbour")
    option("--table", action="store_true", help="only print the table of the runs so far")
    args = parser.parse_args()
    chosen = commits(Repository(args.repo), args.commits)
    for number, commit in enumerate(chosen):
        if not (args.table or (args.out / commit).exists()):
            gate(args, commit, busy=args.busy and number % 2 == 1)
    done = [args.out / commit for commit in chosen if (args.out / commit).exists()]
    print(table(done) if done else "No commit has run.")


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(str(error))
