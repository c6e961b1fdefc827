"""The store's key, and what is done with it."""

import hmac
import os
import secrets
from pathlib import Path
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from heartlatch.errors import DamagedStoreError, StoreError
from heartlatch.settings import read_hex

KEY_BYTES = 32
_NONCE_BYTES = 12


def write_key(file: Path) -> None:
    """Make a new key file that only its owner can read."""
    with open(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as stream:  # noqa: PTH123
        print(secrets.token_hex(KEY_BYTES), file=stream, flush=True)
        os.fsync(stream)


class Vault:
    """Seals values with AES-256-GCM. Each is bound to a label, so it cannot be moved to another row."""

    def __init__(self, key: bytes) -> None:
        self._cipher = AESGCM(hmac.digest(key, b"seal", "sha256"))
        self._signing_key = hmac.digest(key, b"sign", "sha256")

    @classmethod
    def from_file(cls, file: Path) -> Self:
        """Read a key file: 64 hexadecimal digits."""
        try:
            key = read_hex(file)
        except OSError as error:
            raise StoreError(
                f"Cannot read the key {file}: {error.strerror}. The store is closed without it."
            ) from error
        if len(key) != KEY_BYTES:
            raise StoreError(f"{file} is not a key. Put back the key file that was made with this store.")
        return cls(key)

    def seal(self, label: str, value: bytes) -> bytes:
        """Encrypt and authenticate."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, value, label.encode())

    def unseal(self, label: str, sealed: bytes) -> bytes:
        """Decrypt what was sealed with this key under this label, and nothing else."""
        try:
            return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], label.encode())
        except (InvalidTag, ValueError, TypeError) as error:
            raise DamagedStoreError(
                f"The store's {label!r} does not open: the key is wrong or the store is damaged.",
                "Put back its key file, or run `heartlatch restore`.",
            ) from error

    def sign(self, message: bytes) -> bytes:
        """A MAC that only the key's holder can make."""
        return hmac.digest(self._signing_key, message, "sha256")
