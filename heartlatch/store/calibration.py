"""A site's own thresholds. They hold for one model, so a release with another goes back to its shipped ones."""

import hashlib
import logging
from dataclasses import asdict

from heartlatch.access.events import admin_act
from heartlatch.models.learned.calibration import Calibration
from heartlatch.models.learned.model import SHIPPED
from heartlatch.store import Store
from heartlatch.store.notes import CALIBRATION, SavedCalibration
from heartlatch.store.records import Records

log = logging.getLogger(__name__)


def stored_calibration(store: Records) -> Calibration | None:
    """The calibration in force, unless that is the shipped one."""
    if not (note := store.notes.get(CALIBRATION)):
        return None
    if note["model"] != _model():
        log.warning(
            "The stored calibration is for another model, and is not used. Run `heartlatch calibrate`."
        )
        return None
    return Calibration(**note["fit"])


def store_calibration(store: Store, calibration: Calibration | None, actor: str) -> None:
    """Put a calibration in force at every door, or with None the shipped one."""
    note = SavedCalibration(model=_model(), fit=asdict(calibration)) if calibration else None
    store.primary.audit.record([admin_act("calibrate", actor)], {CALIBRATION: note}, revise=True)
    store.catch_up()


def _model() -> str:
    return hashlib.sha256(SHIPPED.read_bytes()).hexdigest()
