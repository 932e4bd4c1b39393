"""The manual's pages, and the commands in them."""

import shlex

from markdown_it import MarkdownIt

from torchrl_bench.base import paths

PAGES = sorted([*paths.PROJECT.glob("*.md"), *paths.PROJECT.glob("docs/*.md")])


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def blocks(page, language="sh"):
    return [t.content for t in tokens(page) if t.type == "fence" and t.info == language]


def commands(page):
    """Each line that runs `asv` or `torchrl-bench`, as words, without its variables."""
    lines = [line for block in blocks(page) for line in block.splitlines()]
    lines += [
        line[2:] for b in blocks(page, "console") for line in b.split("\n") if line[:1] == "$"
    ]
    for words in (shlex.split(line, comments=True) for line in lines):
        words = words[1:] if "=" in words[0] else words
        if words[0] in ("asv", "torchrl-bench"):
            yield words
