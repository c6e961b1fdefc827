"""The store's keys, and what is done with them."""

import hmac
import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from heartlatch.errors import DamagedStoreError, StoreError

KEY_BYTES = 32
_NONCE_BYTES = 12


class Keyring(NamedTuple):
    """What a key file holds. The `retired` keys, oldest first, still open old backups.

    During a rotation it also has the `coming` key, and the database is under either that or the `current` one.
    """

    current: bytes
    retired: tuple[bytes, ...] = ()
    coming: bytes | None = None

    @property
    def keys(self) -> list[bytes]:
        """All of them, oldest first."""
        return [*self.retired, self.current, *filter(None, [self.coming])]

    def promoted(self) -> Keyring:
        """The ring after its rotation."""
        return Keyring(self.keys[-1], tuple(self.keys[:-1]))

    @classmethod
    def read(cls, file: Path) -> Self:
        """Read a key file. Each line has 64 hexadecimal digits, after a word if it is not the current key."""
        keys: dict[str, list[bytes]] = {"": [], "retired": [], "next": []}
        try:
            for *word, digits in filter(None, map(str.split, file.read_text().splitlines())):
                keys["".join(word)].append(bytes.fromhex(digits))
            [current] = keys[""]
            ring = cls(current, tuple(keys["retired"]), *keys["next"])
        except OSError as error:
            raise StoreError(
                f"Cannot read the key {file}: {error.strerror}. The store is closed without it."
            ) from error
        except ValueError, KeyError, TypeError:
            ring = cls(b"")
        if any(len(key) != KEY_BYTES for key in ring.keys):
            raise StoreError(f"{file} is not a key. Put back the key file that was made with this store.")
        return ring

    def write(self, file: Path) -> None:
        """Make a new key file that only its owner can read."""
        lines = [self.current.hex(), *(f"retired {key.hex()}" for key in self.retired)]
        with open(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as stream:  # noqa: PTH123
            print(
                *lines,
                *[f"next {self.coming.hex()}"] if self.coming else (),
                sep="\n",
                file=stream,
                flush=True,
            )
            os.fsync(stream)


def write_key(file: Path) -> None:
    """Make a key file with one new key."""
    Keyring(secrets.token_bytes(KEY_BYTES)).write(file)


class _Key(NamedTuple):
    secret: bytes
    cipher: AESGCM
    signing: bytes

    @classmethod
    def of(cls, secret: bytes) -> Self:
        return cls(
            secret, AESGCM(hmac.digest(secret, b"seal", "sha256")), hmac.digest(secret, b"sign", "sha256")
        )


class Vault:
    """Seals values with AES-256-GCM. Each is bound to a label, so it cannot be moved to another row.

    It uses one key at a time. If that came from a file, it can follow its database to the file's other keys.
    """

    def __init__(self, key: bytes, ring: Keyring | None = None, file: Path | None = None) -> None:
        self.ring, self.file, self._key = ring or Keyring(key), file, _Key.of(key)
        self._proven = False  # whether the key has been seen to open the database

    @classmethod
    def from_file(cls, file: Path) -> Self:
        """Start with the current key of a key file."""
        ring = Keyring.read(file)
        return cls(ring.current, ring, file)

    @property
    def key(self) -> bytes:
        """The key in use."""
        return self._key.secret

    @property
    def original(self) -> Vault:
        """The first key that the store ever had, which every older copy of its key file has too."""
        return Vault(self.ring.keys[0])

    def copy(self) -> Vault:
        """A vault with the same keys, for another database."""
        return Vault(self.ring.current, self.ring, self.file)

    def follow(self, label: str, sealed: bytes, *, retired: bool) -> None:
        """Take up the key that opens this value, or raise. Once a key has done so, only newer ones are tried."""
        if not _opened(self._key, label, sealed):
            with suppress(StoreError):
                if self.file and self.key in (ring := Keyring.read(self.file)).keys:
                    self.ring = ring
            keys = self.ring.keys[self.ring.keys.index(self.key) if self._proven else 0 :]
            usable = (_Key.of(key) for key in keys if retired or key not in self.ring.retired)
            self._key = next((key for key in usable if _opened(key, label, sealed)), self._key)
            self.unseal(label, sealed)
        self._proven = True

    def seal(self, label: str, value: bytes) -> bytes:
        """Encrypt and authenticate."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._key.cipher.encrypt(nonce, value, label.encode())

    def unseal(self, label: str, sealed: bytes) -> bytes:
        """Decrypt what was sealed with this key under this label, and nothing else."""
        if (value := _opened(self._key, label, sealed)) is None:
            raise DamagedStoreError(
                f"The store's {label!r} does not open: the key is wrong or the store is damaged.",
                "Put back its key file, or run `heartlatch restore`.",
            )
        return value

    def sign(self, message: bytes) -> bytes:
        """A MAC that only the key's holder can make."""
        return hmac.digest(self._key.signing, message, "sha256")

    def has_signed(self, message: bytes, mac: bytes) -> bool:
        """Whether any of its keys has made this MAC."""
        signing = (hmac.digest(key, b"sign", "sha256") for key in self.ring.keys)
        return mac == self.sign(message) or any(mac == hmac.digest(key, message, "sha256") for key in signing)


def _opened(key: _Key, label: str, sealed: bytes) -> bytes | None:
    with suppress(InvalidTag, ValueError, TypeError):
        return key.cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], label.encode())
    return None
