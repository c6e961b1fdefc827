"""These tests use the default tests' fixtures, but always run the installed command."""

from tests.conftest import broker, stack, start, state, subscriber, unused_state

__all__ = ["broker", "stack", "start", "state", "subscriber", "unused_state"]
