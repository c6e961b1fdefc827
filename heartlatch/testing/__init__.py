"""Test a configuration by playing people at its doors: on a virtual clock, or through the real daemon.

site.py      what both kinds of site and door can do
virtual.py   a site in this process, on a virtual clock
live.py      the real daemon, on a broker of its own
steps.py     what came of each action, and expectations about it
scenario.py  the same actions, read from a file
plugin.py    the pytest fixtures
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from heartlatch.testing.live import LiveSite
    from heartlatch.testing.scenario import Scenario
    from heartlatch.testing.steps import ExpectationError
    from heartlatch.testing.virtual import VirtualSite

__all__ = ["ExpectationError", "LiveSite", "Scenario", "VirtualSite"]

_MODULES = {"ExpectationError": "steps", "LiveSite": "live", "Scenario": "scenario", "VirtualSite": "virtual"}


def __getattr__(name: str) -> object:
    """Import a name when it is first used, since pytest loads this package even for tests that do not use it."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
