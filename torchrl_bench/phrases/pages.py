"""Renders a page that has no scripts and nothing to fetch. It may use this folder's templates."""

from pathlib import Path

import jinja2

from ..base import shell
from . import causes


def render(template: Path, **values: object) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return shell.printable(
        templates.get_template(template.name).render(explanation=causes, **values)
    )
