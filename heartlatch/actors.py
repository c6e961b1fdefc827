"""Who is acting, as the audit trail names them."""

import os
import pwd
from enum import StrEnum, auto


class Role(StrEnum):
    """What an account of the console may do. Each call of the API says which of the narrower roles may make it."""

    OPERATOR = auto()  # anything, with a password
    PROGRAM = auto()  # anything, with a token
    RECEPTIONIST = auto()
    GUARD = auto()
    AUDITOR = auto()
    HR = auto()
    MONITOR = auto()


def user_name(uid: int | None = None) -> str:
    """A local account; by default the one running this command, or whoever is behind its `sudo`."""
    try:
        name = pwd.getpwuid(os.getuid() if uid is None else uid).pw_name
    except KeyError:
        name = f"uid {os.getuid() if uid is None else uid}"
    behind = os.environ.get("SUDO_USER") if uid is None else None
    return f"{name} for {behind}" if behind else name
