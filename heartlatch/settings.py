"""What all settings share: strict keys, paths relative to their file, and errors in plain words."""

import re
import secrets
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails

from heartlatch.errors import ConfigError, FieldError

MAX_TOML_BYTES = 4 * 2**20  # some ten thousand doors, or steps of a scenario
_MIN_KEY_BYTES = 16


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", "")) / path.expanduser()


File = Annotated[Path, AfterValidator(_beside_config)]


def _id(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", text):
        raise ValueError("an id goes into topics, so it has up to 64 letters, digits, - and _")
    return text


Id = Annotated[str, AfterValidator(_id)]


@dataclass(frozen=True, slots=True)
class Secret:
    """A key, as read from its file."""

    secret: bytes = field(repr=False)
    file: Path


def read_hex(file: Path) -> bytes:
    """The bytes that a key file spells in hexadecimal, or none if it holds anything else."""
    try:
        return bytes.fromhex(file.read_text())
    except ValueError:
        return b""


def _key(path: object, info: ValidationInfo) -> Secret:
    file = _beside_config(Path(str(path)), info)
    if not (info.context or {}).get("read_keys", True):
        return Secret(secrets.token_bytes(_MIN_KEY_BYTES), file)
    try:
        key = read_hex(file)
    except OSError as error:
        raise ValueError(f"cannot read {file}: {error.strerror}") from error
    if len(key) < _MIN_KEY_BYTES or not any(key):
        raise ValueError(
            f"{file} must hold 32 or more random hexadecimal digits; `openssl rand -hex 16` makes them"
        )
    return Secret(key, file)


Key = Annotated[Secret, PlainValidator(_key)]


class Settings(BaseModel):
    """A table of settings. An unknown key is an error that names its nearest neighbour."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, table: object, folder: Path = Path(), *, read_keys: bool = True) -> Self:
        """Check a table that a user wrote. Relative paths in it start from `folder`.

        Without `read_keys`, a random key stands in for each key file, which is enough where no device is used.
        """
        try:
            return cls.model_validate(table, context={"folder": folder, "read_keys": read_keys})
        except ValidationError as error:
            raise _refusal(error.errors()) from None

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: object) -> object:
        for key in table if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown_key(key, cls.model_fields))
        return table


def unknown_key(key: object, known: Iterable[str]) -> str:
    """Say that a key is unknown, and suggest the most similar one."""
    nearest = get_close_matches(str(key).lower(), list(known), 1, cutoff=0)
    return f"unknown key {key!r}; {f'did you mean {nearest[0]!r}?' if nearest else 'none is taken here'}"


def read_toml(file: Path, advice: str = "Check the path.") -> dict[str, Any]:
    """Read a TOML file. The `advice` is given if it cannot be opened."""
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_TOML_BYTES + 1)
        if len(data) > MAX_TOML_BYTES:
            raise ConfigError(f"{file}: it is larger than {MAX_TOML_BYTES >> 20} MiB")
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"Cannot read {file}: {error.strerror}. {advice}") from error
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{file} is not valid TOML: {error}.") from error


def _refusal(problems: list[ErrorDetails]) -> ConfigError:
    """Each problem and the place where it stands, but never the value, which may be a secret."""
    found = [([part for part in one["loc"] if part != "[key]"], _explain(one)) for one in problems]
    message = "; ".join(f"{'.'.join(map(str, place))}: {text}" if place else text for place, text in found)
    place, text = found[0]
    keys = [part for part in place if isinstance(part, str)]
    return FieldError(keys[-1], f"{text[0].upper()}{text[1:]}.", message) if keys else ConfigError(message)


def _explain(problem: ErrorDetails) -> str:
    return problem["msg"].removeprefix("Value error, ").replace("Field required", "this key is required")


def read_secret(file: Path) -> str:
    """A password or key that is kept in a file of its own."""
    try:
        return file.read_text(errors="replace").strip("\r\n")
    except OSError as error:
        raise ConfigError(f"Cannot read {file}: {error.strerror}.") from error
