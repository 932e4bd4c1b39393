import pytest


@pytest.fixture(scope="package", autouse=True)
def nothing_to_install_from(tmp_path_factory):
    """A test that needs torch or a release fails here, and so goes to another tier."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("TORCHRL_BENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        monkeypatch.setenv("PIP_NO_INDEX", "1")
        monkeypatch.setenv("PIP_FIND_LINKS", "")
        yield


@pytest.fixture
def browser():
    pytest.fail("A test in a browser belongs in tests/engine")
