"""How the names of people and groups are compared."""

import unicodedata

EVERYONE = "everyone"
_JOINERS = "\u200c\u200d"  # invisible, but part of the spelling in Persian and in Indic scripts
_STROKED = str.maketrans("øłđħı", "oldhi")  # letters that Unicode does not take apart


def is_printable(character: str) -> bool:
    """Whether a character may be shown as it is. Unlike `str.isprintable`, this takes every kind of space."""
    return character.isprintable() or character in _JOINERS or unicodedata.category(character) == "Zs"


def printable(text: str) -> str:
    """The text with an escape in place of anything that a terminal would obey, or that XML cannot hold."""
    if text.isprintable():
        return text
    return "".join(c if is_printable(c) or c == "\n" else ascii(c)[1:-1] for c in text)


def plain(name: str) -> str:
    """The form in which names are searched, so that accents do not count either."""
    if name.isascii():
        return fold(name)
    letters = unicodedata.normalize("NFKD", fold(name)).translate(_STROKED)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def fold(name: str) -> str:
    """The form in which names are compared, so that case, Unicode form and kind of space do not count."""
    if not name.isascii():
        name = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
        name = name.translate(dict.fromkeys(map(ord, _JOINERS)))
    return " ".join(name.lower().split())
