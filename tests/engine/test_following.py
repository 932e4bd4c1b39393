"""One series that follows tensordict's branch and the newest torch."""

import json

from conftest import Checkout, change, on_head
from fake_packages import Index, torch_files
from toy import TORCH

from torchrl_bench.history import results_folder

from .test_two_environments import BACKEND, BUILD_SYSTEM

RUN = "run", "NEW", "--quick", "-b", "^extra"


def test_each_step_of_a_nightly_has_its_owner(project, checkout, toy, tmp_path):
    on_head(
        project,
        """
        import tensordict
        def track_tensordict(): return tensordict.SECONDS
        def track_torch(): return getattr(torch, "SECONDS", 1.0)
        def track_torchrl(): return 2.0 if head() else 1.0
        track_tensordict.unit = track_torch.unit = track_torchrl.unit = "seconds"
        """,
    )
    tensordict, index = Checkout(tmp_path / "tensordict"), Index(tmp_path / "index")
    tensordict.write("pyproject.toml", BUILD_SYSTEM)
    tensordict.write("backend.py", BACKEND)
    tensordict.git("init", "--initial-branch=main")

    def commit(subject, text):
        tensordict.write("tensordict/__init__.py", text)
        return tensordict.save(subject)

    project.variables |= {
        "TORCHRL_REPO": str(checkout.path),
        "TORCHRL_BENCH_RESULTS": "results",
        "TORCHRL_BENCH_TENSORDICT": f"{tensordict.path}@main",
        "TORCHRL_BENCH_TORCH": "newest",
        "PIP_EXTRA_INDEX_URL": index.url,
    }
    old, first = checkout.commit("HEAD"), commit("Fast", "SECONDS = 1.0\n")
    project.bench(*RUN)
    tensordict.write("docs/index.md", "Words\n")
    tensordict.save("Docs")
    assert "no commit to measure" in project.bench(*RUN)

    culprit, last = commit("Slows it", "SECONDS = 3.0\n"), commit("Later", "SECONDS = 3.0  # a\n")
    files = torch_files("2.14.0", source=f"{TORCH}\n    SECONDS = 4.0\n")
    index.add("torch", "2.14.0", files | {"borrowed.pth": f"{toy.folder / 'borrowed'}\n"})
    new = change(checkout)
    project.bench(*RUN)
    points = sorted(results_folder.read(project.root / "results"), key=lambda file: file.since)
    assert len({file.env_name for file in points}) == 1
    assert [(p.torchrl, p.followed.tensordict, p.followed.torch) for p in points] == [
        (old, first, "2.13.0"),
        (old, last, "2.13.0"),
        (old, last, "2.14.0"),
        (new, last, "2.14.0"),
    ]

    project.bench("github", "steps", tmp_path / "steps.json")
    told = {n["case"]: n["text"] for n in json.loads((tmp_path / "steps.json").read_text())}
    moved = f"tensordict {first[:8]} → {last[:8]}"
    assert f"It is tensordict's: only {moved}" in told["extra.track_tensordict"]
    assert f"{culprit[:8]} Slows it" in told["extra.track_tensordict"].partition("Bisected in")[2]
    assert "It is torch's: only torch 2.13.0 → 2.14.0" in told["extra.track_torch"]
    assert "It is TorchRL's" in told["extra.track_torchrl"]

    compared = project.asv("compare", f"{old}+{points[0].commit[:8]}", new)
    assert f"theirs: {moved}, torch 2.13.0 → 2.14.0" in compared and "3.00" in compared
    # The notes compare each commit's newest point, and between those only TorchRL moved.
    notes = project.bench("show", f"{old}..{new}", "--release-notes")
    assert "| TorchRL's | 0 | 1 |" in notes
    project.asv("publish")
    (graph,) = project.root.glob("html/graphs/**/branch-main/**/extra.track_torch.json")
    assert [value for _, value in json.loads(graph.read_text())] == [4, 4]

    # Shards continue the series. The point at which only tensordict moves is in one of them.
    moved_again = commit("Again", "SECONDS = 9.0\n")
    checkout.write("torchrl/later.py", "")
    newest = checkout.save("Later")
    for shard in "1/2", "2/2":
        project.bench(*RUN, "--shard", shard, OMP_NUM_THREADS="7")
    project.bench("merge", "shards")
    rows = {
        (file.torchrl, file.followed.tensordict): file.rows["extra.track_tensordict"]
        for file in results_folder.read(project.root / "results")
    }
    assert [rows[c, moved_again].points[()].value for c in (new, newest)] == [9, 9]
    assert "no commit to measure" in project.bench(*RUN)
