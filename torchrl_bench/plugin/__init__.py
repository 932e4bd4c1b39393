"""The asv plugin. asv is pinned, because part of what follows relies on its internals.

Through asv's own hooks:

- `asv_environments.SharedTorch`, an Environment: one torch for all commits.
- `repository.Clone`, a Repo: takes any name that git does, and explains a bad range.
- `thumbnails.Thumbnails`, an OutputPublisher: the small graphs of the grid.

Patched, because asv has no hook there:

| in asv | by | why |
|---|---|---|
| each command's `run_from_conf_args` | commands | a plugin loads after the command is chosen |
| `get_environment_class`, and `_by_name` | asv_environments | asv's `virtualenv` is found first |
| `Publish`, in `asv gh-pages` | publish | it would push asv's own site, unchecked |
| `GithubPages.run` | publish | it would remove a repository of the user's in the site's folder |
| `Benchmarks`, in `asv publish` | publish | cases without figures would get empty graphs |
| `detect_steps`, and the three publishers | publish | all pages must show the same steps |
| `Benchmarks.discover` | stock | profiles; listing the suite must not need a build |
| `get_spawner` | stock | a time-out must end grandchildren too |
| `Results.save` | stored | `asv rm` would drop a paired file's own fields |
| `iter_results`, in `asv rm` | removing | it would crash on `python=`, and miss `tensordict=` |
| `Compare.print_table` | reading | it would mix raw, paired and empty rows |
| `Show._print_benchmark` | reading | it would call a point that was not measured "failed" |
| `long_path_open` | stored | atomic writes, corrected times, and files with a byte order mark |
"""

import functools
import sys

from ..base import garbage


@functools.cache
def setup() -> None:
    """asv calls this once it has read the arguments and the config, before the command runs."""
    garbage.collect_rarely()
    if sys.platform == "linux" and sys.argv[1:2] == ["continuous"]:
        from ..process import head_start

        head_start.guess()
    from . import asv_environments, commands, publish, stock, stored

    for part in commands, asv_environments, publish, stock, stored:
        part.install()
