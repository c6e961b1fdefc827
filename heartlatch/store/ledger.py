"""A second copy of the revocations, kept beside the state folder so that it outlasts a copy put in its place."""

import base64
import json
import os
from contextlib import suppress
from pathlib import Path

from heartlatch.access.revocations import Revocation
from heartlatch.errors import DamagedStoreError
from heartlatch.store.revocations import Marks, news, seal, unseal
from heartlatch.store.vault import Vault


def ledger_folder(state: Path) -> Path:
    """Where the ledger of a state folder belongs."""
    return Path(f"{os.path.abspath(state)}-ledger")  # noqa: PTH100


class Ledger:
    """Two small files for each key: the revocations, one a line, and how long the audit chain has been.

    If the folder beside the state cannot be used, they go into the state folder itself. There they still outlast
    a damaged or replaced database, but not a replaced folder.
    """

    def __init__(self, state: Path, vault: Vault) -> None:
        self._state, self._vault = state, vault
        self._stem = vault.sign(b"ledger").hex()[:16]

    @property
    def exists(self) -> bool:
        """Whether a store with this key has left anything here."""
        return bool(self._read("revocations") or self._read("length"))

    @property
    def outside(self) -> bool:
        """Whether it can be kept beside the state folder."""
        folder = ledger_folder(self._state)
        with suppress(OSError):
            owner = self._state.stat()
            if not os.path.lexists(folder):
                folder.mkdir(0o700)
                os.chown(folder, owner.st_uid, -1)
            return folder.lstat().st_uid == owner.st_uid and os.access(folder, os.W_OK)
        return False

    def lines(self) -> dict[tuple[str, bool], bytes]:
        """Each revocation, still sealed, by its id and whether it is lifted."""
        words = (line.split() for line in self._read("revocations").splitlines())
        return {
            (line[0].decode("latin-1"), line[1] == b"lifted"): line[2] for line in words if line[3:] == [b"."]
        }

    def beyond(self, lines: dict[tuple[str, bool], bytes], marks: Marks) -> list[Revocation]:
        """The revocations in these lines that a store with these marks lacks."""
        found = []
        for id_ in news(lines.keys(), marks):
            with suppress(ValueError, DamagedStoreError):  # a damaged line spoils no other
                sealed = base64.b64decode(lines.get((id_, True)) or lines[id_, False])
                found.append(unseal(self._vault, id_, sealed))
        return found

    def add(self, revocations: list[Revocation]) -> None:
        """Append revocations. A line ends with a full stop, so that one which was cut short is passed over."""
        lines = (
            f"\n{one.id} {'lifted' if one.lifted else 'in-force'} {base64.b64encode(seal(self._vault, one)).decode()} ."
            for one in revocations
        )
        self._write("revocations", "".join(lines), os.O_APPEND)

    def length(self, identity: str) -> int:
        """The most records that the store with this identity is known to have had."""
        with suppress(ValueError, TypeError):
            owner, length = json.loads(self._read("length").partition(b"\n")[0])
            return int(length) if owner == identity else 0
        return 0

    def note_length(self, identity: str, length: int) -> None:
        """Remember how many it has now."""
        self._write("length", json.dumps([identity, length]), os.O_TRUNC)

    def _read(self, kind: str) -> bytes:
        texts = []
        for folder in (ledger_folder(self._state), self._state):
            with suppress(OSError):
                texts.append((folder / f"{self._stem}.{kind}").read_bytes())
        return b"\n".join(texts)

    def _write(self, kind: str, text: str, mode: int) -> None:
        """A failure is not raised: the store has the same facts, and the next change tries again."""
        file = (ledger_folder(self._state) if self.outside else self._state) / f"{self._stem}.{kind}"
        flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | mode
        with suppress(OSError), open(os.open(file, flags, 0o600), "wb") as stream:  # noqa: PTH123
            stream.write(text.encode())
            stream.flush()
            if mode == os.O_APPEND:
                os.fsync(stream)
            os.fchown(stream.fileno(), self._state.stat().st_uid, -1)  # root may be running the command
