"""Says at enrolment when a sitting will serve badly, and what to do about it."""

from heartlatch.models.enrolment import Enrolment
from heartlatch.models.learned.calibration import Evidence
from heartlatch.models.learned.encoder import compare
from heartlatch.models.learned.model import Model, shipped_model
from heartlatch.models.mean_beat import MeanBeat

RACING_RR_S = 0.6  # 100 beats a minute
COMMON_RATIO = 12.0  # of a sitting against itself, which is the most that any touch can reach

RACING = (
    "The heart was beating fast, which changes its shape, so a calm touch may be denied. "
    "Let them sit for five minutes, and add another enrolment."
)
COMMON = (
    "This shape of heartbeat is very common, or the sensor blurs it, so a touch without a badge will often be "
    "denied. Give them a badge, and add an enrolment on another day."
)


def advice_on(enrolment: Enrolment, model: Model | None = None) -> list[str]:
    """List what is likely to keep this person waiting at a door. The shipped model is used unless one is given."""
    model = model or shipped_model()
    if not (beat := MeanBeat.of(enrolment.frames)):
        return []
    signature = model.encoder.signatures(beat.view()[None])
    best = model.calibration.ratios(Evidence(compare(signature, signature))).item()
    return [
        text for text, applies in ((RACING, beat.rr < RACING_RR_S), (COMMON, best < COMMON_RATIO)) if applies
    ]
