"""Features whose libraries a door does not need."""

from importlib.util import find_spec

from heartlatch.errors import HeartlatchError


def require(extra: str, module: str) -> None:
    """Stop with advice if an extra is not installed."""
    if not find_spec(module):
        raise HeartlatchError(
            f"This needs {module}. In heartlatch's source folder, run: pip install '.[{extra}]'"
        )
