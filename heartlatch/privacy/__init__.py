"""De-identification, which keeps the rhythm and findings of an ECG and hides whose it is.

The methods are named here, so that the command line can list them without loading them.
"""

from enum import StrEnum

DEFAULT_STRENGTH = 0.5
DIAGNOSTIC_STRENGTH = 0.25  # the highest that keeps a single lead's diagnosis


class Method(StrEnum):
    """A way to de-identify. All but the first come from Akhtar's thesis (2022)."""

    PROTOTYPES = "prototypes"
    SINUSOIDS_10 = "sinusoids-10"
    SINUSOIDS_20 = "sinusoids-20"
    LOW_PASS = "low-pass"  # noqa: S105
    CENTROID = "centroid"
    SELECTION = "selection"
