"""Only `asv`, `publish` and the trials of `calibrate` need the asv plugin."""

import shutil

from conftest import change, on_head


def test_the_other_commands_work_when_the_plugin_is_gone(project, checkout):
    shutil.rmtree(project.root / "torchrl_bench" / "plugin")
    on_head(project, "def time_it(): time.sleep(0.001)")
    change(checkout)
    project.variables["TORCHRL_REPO"] = str(checkout.path)
    for command, code, words in (
        ("gate HEAD^ --quick --factor 9 --shard 1/1 --report part", 0, "PASS"),
        ("merge part", 0, "PASS"),
        ("run --quick", 0, "The results are in"),
        ("bisect HEAD^ HEAD -b extra --factor 9", 1, "is flat"),
        ("list", 0, "extra.time_it"),
        ("doctor", 0, "git"),
        ("calibrate --table", 0, "holds no runs"),
    ):
        output = project.bench(*command.split(), expect=code)
        assert words in output and "torchrl_bench.plugin" not in output
    assert "torchrl_bench.plugin" in project.bench("publish", expect=2)
