"""Runs an asv command in this process and this folder. asv itself would move to its config's."""

import sys
from collections.abc import Sequence
from typing import Any

from asv import commands, util
from asv.config import Config
from asv.console import log

from ..base import paths
from ..base.settings import Settings
from ..project import Project
from . import setup


def run(arguments: Sequence[str], settings: Settings) -> int:
    parser, _ = commands.make_argparser()
    sys.argv[1:] = arguments or ["help"]
    args = parser.parse_args()
    if not hasattr(args, "func"):
        parser.error("Name a command of asv.")
    project = Project.open(settings, paths.from_user(args.config) if args.config else None)
    conf = project.conf
    conf.torchrl_bench = project
    conf.plugins = [name for name in conf.plugins if not name.endswith(__package__)]

    def loaded(_: Any) -> Any:
        return conf

    Config.load = staticmethod(loaded)
    log.enable(args.verbose)
    setup()
    try:
        return int(args.func(args) or 0)
    except util.UserError as error:
        log.error(str(error))
        return 1
    finally:
        log.flush()
