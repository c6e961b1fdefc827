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


def ledger_folders(state: Path) -> list[Path]:
    """Where the ledger of a state folder belongs. If that is a link, it has one beside each of its names."""
    names = os.path.realpath(state), os.path.abspath(state)  # noqa: PTH100
    return [Path(f"{name}-ledger") for name in dict.fromkeys(names)]


class Ledger:
    """A few small files for each key: the revocations, one a line, and how long the audit chain has been.

    If the folder beside the state cannot be used, they go into the state folder itself. There they still outlast
    a damaged or replaced database, but not a replaced folder.
    """

    def __init__(self, state: Path, vault: Vault) -> None:
        self._state, self._vault = state, vault.original  # which a folder from before a rotation has too
        self._stem = self._vault.sign(b"ledger").hex()[:16]

    @property
    def exists(self) -> bool:
        """Whether a store with this key has left anything here."""
        return bool(self._read("revocations") or self._read("length"))

    @property
    def outside(self) -> list[Path]:
        """Those of its folders that can be used. They are made if they are missing."""
        usable = []
        for folder in ledger_folders(self._state):
            with suppress(OSError):
                owner = self._state.stat().st_uid
                if not os.path.lexists(folder):
                    folder.mkdir(0o700)
                    os.chown(folder, owner, -1)
                if folder.lstat().st_uid == owner and os.access(folder, os.W_OK):
                    usable.append(folder)
        return usable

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

    def first_revisions(self, revisions: dict[str, str]) -> dict[str, str]:
        """Everyone's revision when the store was first migrated from 0.1.0. If none are noted, these become them."""
        with suppress(ValueError):
            return dict(json.loads(self._read("upgrade").partition(b"\n")[0]))
        self._write("upgrade", json.dumps(revisions), os.O_TRUNC)
        return revisions

    def _read(self, kind: str) -> bytes:
        texts = []
        for folder in (*ledger_folders(self._state), self._state):
            with suppress(OSError):
                texts.append((folder / f"{self._stem}.{kind}").read_bytes())
        return b"\n".join(texts)

    def _write(self, kind: str, text: str, mode: int) -> None:
        """A failure is not raised: the store has the same facts, and the next change tries again."""
        flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | mode
        for folder in self.outside or [self._state]:
            file = folder / f"{self._stem}.{kind}"
            with suppress(OSError), os.fdopen(os.open(file, flags, 0o600), "wb") as stream:
                stream.write(text.encode())
                stream.flush()
                if kind != "length":  # which changes often, and is only a hint
                    os.fsync(stream)
                os.fchown(stream.fileno(), self._state.stat().st_uid, -1)  # root may be running the command
