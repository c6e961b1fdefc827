"""PINs, which are kept only as salted hashes."""

import hashlib
import hmac
import re
import secrets
from itertools import pairwise

from heartlatch.errors import FieldError

_GENERATED_DIGITS = 6


def new_pin() -> str:
    """Draw a PIN at random."""
    while _is_obvious(pin := f"{secrets.randbelow(10**_GENERATED_DIGITS):0{_GENERATED_DIGITS}}"):
        pass
    return pin


def hash_pin(pin: object) -> str:
    """Check a new PIN, and return the form in which it is kept."""
    if not (isinstance(pin, str) and re.fullmatch(r"[0-9]{4,12}", pin)):
        raise FieldError("pin", "A PIN has 4 to 12 digits.", "A PIN is a text of 4 to 12 digits.")
    if _is_obvious(pin):
        raise FieldError("pin", "That PIN would be among the first to be guessed. Choose another.")
    return _hashed(pin, secrets.token_hex(16))


def pin_matches(text: str, pin_hash: str) -> bool:
    """Whether some keys are the PIN that has this hash."""
    return hmac.compare_digest(_hashed(text, pin_hash.partition(":")[0]), pin_hash)


def _hashed(text: str, salt: str) -> str:
    """A door waits for this, so it takes only some 10 ms. The store's encryption is what protects a short PIN."""
    digest = hashlib.scrypt(text.encode(errors="replace"), salt=salt.encode(), n=2**12, r=8, p=1, dklen=32)
    return f"{salt}:{digest.hex()}"


def _is_obvious(pin: str) -> bool:
    """Whether it repeats one digit, or counts up or down."""
    return {(int(second) - int(first)) % 10 for first, second in pairwise(pin)} in ({0}, {1}, {9})
