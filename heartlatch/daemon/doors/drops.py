"""Counting the input that is thrown away, without flooding the log."""

import math
from collections import Counter


class Drops(Counter[str]):
    """How often each cause has occurred."""

    def note(self, cause: str) -> int | None:
        """Count one more. Return the count if it should be logged, which is at 1, 10, 100 and so on."""
        self[cause] += 1
        return self[cause] if math.log10(self[cause]).is_integer() else None
