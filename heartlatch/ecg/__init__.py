"""From samples to frames: filters, R-peaks, contact and signal quality. Arrays in, arrays out."""
