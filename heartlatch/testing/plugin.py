"""The pytest fixtures. pytest finds them by itself wherever heartlatch is installed."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from heartlatch import testing

if TYPE_CHECKING:
    from heartlatch.testing.site import SiteUnderTest


@pytest.fixture
def virtual_site(request: pytest.FixtureRequest) -> Iterator[Callable[..., testing.VirtualSite]]:
    """Give a function that makes a site from a configuration, in this process and on a virtual clock."""
    yield from _sites(testing.VirtualSite, request)


@pytest.fixture
def live_site(request: pytest.FixtureRequest) -> Iterator[Callable[..., testing.LiveSite]]:
    """Give a function that runs the real daemon on a configuration, with a broker of its own."""
    yield from _sites(testing.LiveSite, request)


def _sites[Site: SiteUnderTest](
    kind: Callable[..., Site], request: pytest.FixtureRequest
) -> Iterator[Callable[..., Site]]:
    """Close every site that a test has made. A relative path starts from pytest's root folder."""
    with ExitStack() as stack:

        def make(config: str | Path = "heartlatch.toml", **options: Any) -> Site:  # noqa: ANN401
            stack.enter_context(site := kind(request.config.rootpath / config, **options))
            return site

        yield make
