"""Where the MQTT broker is, how to log in to it, and what a topic may be."""

import secrets
import ssl
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from heartlatch.errors import ConfigError
from heartlatch.settings import File, Settings, read_secret

MAX_LAG_S = 2.0  # a message that has taken longer than this is stale


def _topic(text: str) -> str:
    if not 0 < len(text) <= 256 or not text.isprintable() or {"+", "#"} & set(text):
        raise ValueError("a topic has 1 to 256 printable characters, and no + or #")
    return text


Topic = Annotated[str, AfterValidator(_topic)]


class BrokerSettings(Settings):
    """The `[mqtt]` table of the configuration."""

    host: str = Field("127.0.0.1", pattern=r"^[\w:%-]{1,63}(\.[\w:%-]{1,63})*\.?$")
    port: int | None = Field(None, ge=1, le=65535)
    prefix: Topic = "heartlatch"
    mqtt5: bool = True  # if false, MQTT 5 is not even tried
    client_id: str | None = Field(None, pattern=r"^[!-~]{1,100}$")
    username: str | None = None
    password_file: File | None = None
    tls: bool = False
    ca_file: File | None = None
    cert_file: File | None = None
    key_file: File | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.password_file and not self.username:
            raise ValueError("password_file needs a username")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs a cert_file")
        return self

    @property
    def encrypted(self) -> bool:
        """Whether TLS is used. Naming a certificate is enough: it is never silently ignored."""
        return bool(self.tls or self.ca_file or self.cert_file)

    @property
    def address(self) -> tuple[str, int]:
        """The broker's host and port."""
        return self.host, self.port or (8883 if self.encrypted else 1883)

    def new_client_id(self) -> str:
        """Make a client id for a command, which must not take the place of the daemon's connection."""
        return f"{self.client_id or 'heartlatch'}{secrets.token_hex(6)}"  # every broker takes 23 characters

    def credentials(self) -> tuple[str | None, ssl.SSLContext | None]:
        """Read the password and the TLS context from their files."""
        password = read_secret(self.password_file) if self.password_file else None
        if not self.encrypted:
            return password, None
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file, password="")
        except OSError as error:
            raise ConfigError(
                f"mqtt: cannot load ca_file, cert_file or key_file: {error.strerror}."
            ) from error
        return password, context
