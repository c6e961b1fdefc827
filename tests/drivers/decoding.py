import numpy as np

from heartlatch.drivers.formats import Drop


def told(pieces):
    """Samples as numbers, a lead-off as "!", and each drop as "gap" or "drop"."""
    seen = []
    for piece in pieces:
        if isinstance(piece, Drop):
            seen.append("gap" if piece.gap else "drop")
        else:
            seen += ["!" if np.isnan(value) else value for value in piece.tolist()]
    return seen


def pieces_of(codec, data, size=None):
    """What a decoder makes of bytes that come `size` at a time."""
    size = size or len(data) or 1
    return [
        piece for start in range(0, len(data), size) for piece in codec.decode(data[start : start + size])
    ]
