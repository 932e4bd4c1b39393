"""Runs an asv command in this process, without changing to the config's folder as asv would."""

import sys
from collections.abc import Sequence

from asv import commands, util
from asv.console import log
from asv.plugin_manager import plugin_manager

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
    log.enable(args.verbose)
    try:
        # `help` and `quickstart` need no config.
        if args.func.__qualname__ != "Command.run_from_args":
            return int(args.func(args) or 0)
        project = Project.open(settings, paths.from_user(args.config) if args.config else None)
        project.conf.torchrl_bench = project
        setup()
        for name in project.conf.plugins:
            if not name.endswith(__package__):
                plugin_manager.import_plugin(name)
        return int(args.func.__self__.run_from_conf_args(project.conf, args) or 0)
    except util.UserError as error:
        log.error(str(error))
        return 1
    finally:
        log.flush()
