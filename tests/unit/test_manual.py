"""The manual's links lead somewhere, and its commands are valid. tests/real runs some of them."""

import re

import manual
import pytest
from asv.commands import make_argparser

from torchrl_bench import cli
from torchrl_bench.base import paths, settings
from torchrl_bench.suite import catalog, selection

each_page = pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)


def anchors(page):
    found = manual.tokens(page)
    titles = (found[i + 1].content for i, t in enumerate(found) if t.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_links(page):
    for token in (child for t in manual.tokens(page) for child in t.children or ()):
        address = token.attrs.get("href") or token.attrs.get("src")
        if address and "://" not in address:
            name, _, anchor = address.partition("#")
            target = page.parent / name if name else page
            assert target.exists() and (not anchor or anchor in anchors(target)), address


@each_page
def test_commands_parse_and_select_cases(page):
    for program, *arguments in manual.commands(page):
        parser = make_argparser()[0] if program == "asv" else cli._parser()
        args = parser.parse_args(arguments)
        profile = "full" if arguments[0] in ("time", "show") else getattr(args, "profile", None)
        patterns = getattr(args, "bench", None) or []
        any_size = arguments[0] in ("gate", "continuous")
        assert selection.select(catalog.load(paths.SUITE), profile or "gate", patterns, any_size)


def test_every_setting_is_in_the_reference():
    reference = (paths.PROJECT / "docs" / "reference.md").read_text()
    assert all(f"`{settings.PREFIX}{name}`" in reference for name in settings.NAMES)
