"""What the process in `forked.py` does once, so that no command has to do it again."""

import gc
from importlib import import_module

from heartlatch.daemon.config import Config

for module in (
    "alembic.command",
    "heartlatch.cli",
    "heartlatch.daemon.service",
    "heartlatch.daemon.web.console.server",
    "heartlatch.privacy.methods",
    "heartlatch.simulator",
    "heartlatch.store.site.deadline",
    "pandas",
    "rig.forked",
    "sqlalchemy.dialects.postgresql",
    "sqlalchemy.dialects.sqlite",
    "wfdb",
):
    import_module(module)
Config.model_rebuild()
gc.freeze()  # a collection would touch, and so copy, every page that a fork shares
