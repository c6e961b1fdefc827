"""The matchers by name. This module is light, so that the command line can list them without loading any."""

from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from heartlatch.models.matcher import Matcher


class MatcherName(StrEnum):
    """A way to compare heartbeats."""

    LEARNED = "learned"
    RRIF = "rrif"

    def build(self) -> Matcher:
        """Load the matcher of this name."""
        from heartlatch.models.learned import LearnedMatcher
        from heartlatch.models.rrif import RrifMatcher

        return RrifMatcher() if self is MatcherName.RRIF else LearnedMatcher()


DEFAULT_MATCHER = MatcherName.LEARNED
