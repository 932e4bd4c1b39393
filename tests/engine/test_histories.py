"""The release history, and repositories that users bring."""

import http.server

import pytest
from conftest import serving

from torchrl_bench.base import paths, pins
from torchrl_bench.base.errors import BenchError
from torchrl_bench.repo import releases, source


def test_a_wheel_with_another_checksum_is_refused(on_toy):
    forged = pins.RELEASES[0]._replace(sha256="0" * 64)
    with pytest.raises(BenchError, match="sha256"):
        releases.wheel(forged)
    assert not paths.cache("wheels", "0" * 16).exists()


def test_a_url_is_mirrored_fetched_and_usable_offline(checkout, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("TORCHRL_BENCH_CACHE", str(tmp_path / "cache"))
    url = checkout.path.as_uri()
    source.open_history(url)
    newer = checkout.save("Later")
    assert source.open_history(url).repository.commit("main") == newer
    checkout.path.rename(tmp_path / "gone")
    assert source.open_history(url).repository.commit("main") == newer
    assert "Could not fetch" in caplog.text and source.open_history(url).stale


def test_a_token_in_a_url_reaches_neither_an_error_nor_the_cache(checkout, tmp_path, monkeypatch):
    class WantsPassword(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.end_headers()

    monkeypatch.setenv("TORCHRL_BENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(WantsPassword) as address:
        url = address.replace("://", "://s3cret@") + "/rl"
        with pytest.raises(BenchError, match="Could not clone") as error:
            source.open_history(url)
    assert "s3cret" not in str(error.value)
    redirect = {"COUNT": "1", "KEY_0": f"url.{checkout.path.as_uri()}.insteadOf", "VALUE_0": url}
    for name, value in redirect.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    source.open_history(url)
    assert not source.open_history(url).stale
    files = [file for file in (tmp_path / "cache").rglob("*") if file.is_file()]
    assert files and not [file for file in files if b"s3cret" in file.read_bytes()]


def test_histories_are_named_by_location():
    def name(location):
        return source.History(None, location).name

    assert name("https://example.org/a/rl.git") == name("https://example.org/a/rl/")
    assert name("https://example.org/a/rl") != name("https://example.org/b/rl")


def test_a_folder_inside_a_repository_is_no_repository(checkout):
    with pytest.raises(BenchError, match="not the top folder"):
        source.open_history(str(checkout.path / "torchrl"))


def test_export_ignores_attribute_filters(checkout, tmp_path):
    checkout.write("torchrl/.gitattributes", "*.py export-ignore eol=crlf\n")
    checkout.write("torchrl/née.py", "x = 1\n")
    checkout.export(f"{checkout.save('Filters')}:torchrl", tmp_path / "out")
    assert (tmp_path / "out" / "née.py").read_bytes() == b"x = 1\n"


def test_a_snapshot_holds_uncommitted_work_and_changes_nothing(checkout):
    checkout.write("torchrl/new.py", "x = 1\n")
    checkout.write("version.txt", "0.16.0\n")
    (checkout.path / "torchrl" / "_extension.py").unlink()
    status = checkout.git("status", "--porcelain")
    changed = checkout.git("diff", "--name-only", "HEAD", checkout.snapshot()).split()
    assert changed == ["torchrl/_extension.py", "torchrl/new.py", "version.txt"]
    assert checkout.git("status", "--porcelain") == status
