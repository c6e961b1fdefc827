"""The `[console]` table."""

import re
import ssl
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Annotated, NamedTuple, Self

from pydantic import AfterValidator, IPvAnyAddress, PlainSerializer, PlainValidator, model_validator

from heartlatch.errors import ConfigError
from heartlatch.settings import File, Settings


class Address(NamedTuple):
    """Where to listen."""

    ip: IPv4Address | IPv6Address
    port: int

    @classmethod
    def parse(cls, text: object) -> Self:
        """Read IP:PORT."""
        host, _, port = str(text).replace("localhost", "127.0.0.1").rpartition(":")
        with suppress(ValueError):
            if 0 < int(port) < 2**16:
                return cls(ip_address(host.strip("[]")), int(port))
        raise ValueError('give an IP address and a port, such as "127.0.0.1:8220" or "[::1]:8220"')

    def __str__(self) -> str:
        return f"[{self.ip}]:{self.port}" if self.ip.version == 6 else f"{self.ip}:{self.port}"


def _origin(text: str) -> str:
    if not re.fullmatch(r"https://([a-z0-9.-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?/?", text.lower()):
        raise ValueError(
            'give the address that browsers use, with no path, such as "https://doors.example.org"'
        )
    return text.lower().removesuffix("/").removesuffix(":443")


class ConsoleSettings(Settings):
    """Where the console listens, and what protects it there."""

    listen: Annotated[Address, PlainValidator(Address.parse), PlainSerializer(str)] = Address.parse(
        "127.0.0.1:8220"
    )
    url: Annotated[str, AfterValidator(_origin)] | None = None  # what browsers call it
    cert_file: File | None = None
    key_file: File | None = None
    proxy: IPvAnyAddress | None = None  # the one machine that may connect, having ended TLS itself

    @model_validator(mode="after")
    def _protected(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs a cert_file")
        if not self.encrypted and (self.url or not self.listen.ip.is_loopback):
            raise ValueError(
                "beyond loopback the console needs TLS: give cert_file and key_file, "
                "or as proxy the IP address of a proxy that provides it"
            )
        if not self.url and (self.proxy or self.listen.ip.is_unspecified):
            raise ValueError('add the address that browsers use, such as url = "https://doors.example.org"')
        return self

    @property
    def encrypted(self) -> bool:
        """Whether browsers reach it through TLS."""
        return bool(self.cert_file or self.proxy)

    @property
    def scheme(self) -> str:
        """What it speaks itself."""
        return "https" if self.cert_file else "http"

    @property
    def home(self) -> str:
        """Where to point a browser."""
        return self.url or f"{self.scheme}://{self.listen}"

    def tls(self) -> ssl.SSLContext | None:
        """Its own TLS context, from the files."""
        if not self.cert_file:
            return None
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(self.cert_file, self.key_file, password="")
        except OSError as error:
            raise ConfigError(f"console: cannot load cert_file or key_file: {error.strerror}.") from error
        return context
