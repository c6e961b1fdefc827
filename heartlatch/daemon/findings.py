"""What each of `doctor`'s checks reports."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Finding:
    """A problem keeps a door from working; a warning may."""

    check: str
    status: Literal["ok", "warning", "problem"]
    detail: str
