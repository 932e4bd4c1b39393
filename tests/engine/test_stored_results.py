"""What one run can do to a stored series, and asv's commands that read or remove results."""

import json
import re

from conftest import on_head

from torchrl_bench.history import results_folder

RUN = "run", "--quick", "-b", "^extra"
WORK = "import os, time\ndef work(): time.sleep({} / float(os.environ.get('FAST', 1)))\n"


def times(project):
    files = results_folder.read(project.root / "results")
    return {file.commit: file.rows["extra.time_it"].points[()].value for file in files}


def test_neither_a_lost_reference_nor_a_variable_changes_a_series(project, checkout):
    project.variables |= {"TORCHRL_REPO": str(checkout.path), "TORCHRL_BENCH_RESULTS": "results"}
    on_head(project, "def time_it(): _utils.work()")
    checkout.write("torchrl/_utils.py", WORK.format(0.01))
    first = checkout.save("Work")
    checkout.git("checkout", "-b", "topic")
    checkout.write("torchrl/other.py", "")
    reference = checkout.save("Unrelated")
    assert "1 of 1 figure carried over" in project.bench(*RUN, "topic~2..topic")
    for command in "checkout main", "branch -D topic", "reflog expire --expire=now --all":
        checkout.git(*command.split())
    checkout.git("gc", "--prune=now")
    assert not checkout.has(reference)
    checkout.write("torchrl/_utils.py", WORK.format(0.04))
    slow = checkout.save("Four times slower")

    before = times(project)
    assert "FAST is set" in project.bench(*RUN, "NEW", FAST=4, expect=2)
    assert times(project) == before
    project.bench(*RUN, "NEW", UNRELATED=1)
    after = times(project)
    assert after[reference] == before[reference] and 0.009 < after[first] < 0.02
    assert 0.03 < after[slow] < 0.07


def test_compare_rm_and_preview(project, checkout):
    on_head(project, "def time_it(): time.sleep(0.001)")
    project.bench(*RUN, "v0.14.1~..v0.15.0")
    old, new = sorted(
        project.root.glob("results/*/*-*.json"), key=lambda f: "0.15.7" in f.read_text()
    )
    compare = "compare", "v0.14.1", "v0.15.0"
    assert "may be theirs: tensordict 0.14.3 → 0.15.7\n" in project.asv(*compare)

    project.asv("publish")
    refused = project.asv("preview", TORCHRL_REPO=checkout.path, expect=1)
    assert "has no results" in refused

    def as_raw(file):
        data = json.loads(file.read_text())
        del data["params"]["figures"], data["paired"]
        data["env_name"] = re.sub("-paired-.*", "", data["env_name"])
        file.with_name(f"{file.name[:9]}{data['env_name']}.json").write_text(json.dumps(data))

    as_raw(old)
    old.unlink()
    assert "No series of test-machine has both" in project.asv(*compare, expect=1)
    as_raw(new)
    assert "not measured in pairs, so a marked change" in " ".join(project.asv(*compare).split())

    assert "Removing 0 files" in project.asv("rm", "-y", "python=3.9")
    assert "tensordict" in project.asv("rm", "-y", "tensordcit=0.14*", expect=1)
    assert "Removing 1 files" in project.asv("rm", "-y", "tensordict=0.14*", "python=3.*")
    assert {file.name[:8] for file in new.parent.glob("*-*.json")} == {new.name[:8]}
