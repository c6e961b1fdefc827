"""The key that an access panel has set, which is kept in the state folder since the daemon cannot write elsewhere."""

import hashlib
import os
from pathlib import Path

from heartlatch.errors import StoreError
from heartlatch.settings import read_hex


class PanelKey:
    """The key of one link. What a panel has set holds until the port or the configured key is changed."""

    def __init__(self, state: Path, port: Path, configured: bytes) -> None:
        link = hashlib.sha256(configured + bytes(port.parent.resolve() / port.name)).hexdigest()
        self.file, self._configured = state / f"panel-{link[:16]}.key", configured

    def read(self) -> bytes:
        """Return the key that is in force."""
        try:
            key = read_hex(self.file)
        except FileNotFoundError:
            return self._configured
        except OSError as error:
            raise StoreError(f"Cannot read the panel's key from {self.file}: {error.strerror}.") from error
        if len(key) != len(self._configured):
            raise StoreError(f"{self.file} is damaged. Delete it, and give the panel a key again.")
        return key

    def keep(self, key: bytes) -> None:
        """Put a new key on disk. A power cut leaves either it or the old one."""
        state, draft = self.file.parent, self.file.with_suffix(".new")
        try:
            state.mkdir(0o700, parents=True, exist_ok=True)
            draft.unlink(missing_ok=True)
            with open(draft, "x", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
                if os.geteuid() == 0:  # the daemon must be able to read what an installer has kept
                    os.fchown(stream.fileno(), state.stat().st_uid, -1)
                print(key.hex(), file=stream, flush=True)
                os.fsync(stream)
            draft.replace(self.file)
            folder = os.open(state, os.O_DIRECTORY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        except OSError as error:
            raise StoreError(
                f"The panel's new key was refused, as it cannot be kept in {state}: {error.strerror}."
            ) from error
