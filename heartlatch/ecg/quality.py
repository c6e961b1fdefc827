"""Signal quality: why a signal is not a usable heartbeat."""

from enum import StrEnum


class Flaw(StrEnum):
    """What is wrong with a signal."""

    LEAD_OFF = "lead_off"
    FLAT = "flat"
    NOISE = "noise"
    DRIFT = "drift"
    HUM = "hum"
    CLIPPING = "clipping"
    ARTIFICIAL = "artificial"
    LOOPED = "looped"

    @property
    def advice(self) -> str:
        """One sentence on what was wrong and what to do."""
        return _ADVICE[self]


_ADVICE = {
    Flaw.LEAD_OFF: "The sensor reported a lead off: touch both electrodes and keep touching them.",
    Flaw.FLAT: "The signal is a flat line: touch both electrodes, and check the sensor's wiring.",
    Flaw.NOISE: "Noise hides the heartbeat: rest your arms, relax your grip and keep still.",
    Flaw.DRIFT: "The baseline drifts more than the heart beats: keep still and press evenly.",
    Flaw.HUM: "Mains hum hides the heartbeat: touch both electrodes, and move power cables away.",
    Flaw.CLIPPING: "The signal hits the limit of the sensor: keep still, or lower the sensor's gain.",
    Flaw.ARTIFICIAL: "The signal is a machine's waveform, not a heart's: turn off the sensor's test mode.",
    Flaw.LOOPED: "One beat repeats exactly, as no heart does: check what is connected to the sensor.",
}
