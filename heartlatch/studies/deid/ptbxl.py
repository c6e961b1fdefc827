"""Load PTB-XL's records and labels, and split its patients into training and test sets."""

from ast import literal_eval
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from heartlatch.drivers.recordings import read_leads
from heartlatch.errors import RecordingError
from heartlatch.privacy.beats import Waves
from heartlatch.privacy.findings import FINDINGS, SUPERCLASSES
from heartlatch.workers import Progress

TWELVE_LEADS, LEAD_I = "ptbxl", "ptbxl-lead1"  # the names of the two folders
RATE_HZ = 100.0
OLD_YEARS = 65  # the thesis's boundary
TEST_FOLDS = (9, 10)  # those whose labels a cardiologist confirmed

type Mask = NDArray[np.bool_]


@dataclass(frozen=True, slots=True, eq=False)
class PtbxlRecords:
    """Records of ten seconds, with twelve leads or with lead I alone.

    Arrays have shape (records,) unless a comment gives another.
    """

    signals: Waves  # (records, leads, 1000), in mV
    patient: NDArray[np.str_]
    day: NDArray[np.str_]
    fold: NDArray[np.int_]
    findings: Mask  # (records, 14), in the order of `FINDINGS`
    old: Mask
    female: Mask
    repeated: Mask  # whether the patient has other records

    @classmethod
    def load(cls, data: Path, name: str, progress: Progress) -> Self:
        """Read every record of the folder `data / name` whose patient's age is known."""
        folder = data / name
        try:
            table = pd.read_csv(folder / "ptbxl_database.csv").dropna(subset="age")
            statements = pd.read_csv(data / TWELVE_LEADS / "scp_statements.csv", index_col=0)
            names = statements[["diagnostic_class", "diagnostic_subclass"]].T.to_dict("list")
            stated = [
                {name for code in literal_eval(codes) for name in (code, *names[code])}
                for codes in table["scp_codes"]
            ]
            files, patients = table["filename_lr"], table["patient_id"]
            labels = (
                patients.to_numpy().astype(str),
                table["recording_date"].str[:10].to_numpy().astype(str),
                table["strat_fold"].to_numpy(),
                np.array([[finding in found for finding in FINDINGS] for found in stated]),
                table["age"].to_numpy() >= OLD_YEARS,
                table["sex"].to_numpy() == 1,
                patients.duplicated(keep=False).to_numpy(),
            )
        except (OSError, KeyError, ValueError, SyntaxError) as error:
            raise RecordingError(f"{folder} does not hold PTB-XL's two tables: {error}") from error
        records = progress(files, "reading PTB-XL", len(files))
        return cls(np.array([[lead.samples for lead in read_leads(folder / f)] for f in records]), *labels)

    def __getitem__(self, chosen: NDArray[Any]) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))

    @property
    def diagnoses(self) -> Mask:
        """The labels of the five superclasses, shape (records, 5)."""
        return self.findings[:, : len(SUPERCLASSES)]

    @property
    def tested(self) -> Mask:
        """The records on which every figure is measured."""
        return np.isin(self.fold, TEST_FOLDS)

    @property
    def first_day(self) -> Mask:
        """The records of each patient's first day."""
        return np.asarray(self.day == pd.Series(self.day).groupby(self.patient).transform("min"))

    @property
    def training(self) -> Mask:
        """The records that a method may learn from. Patients who came twice are kept for linking."""
        return ~self.tested & ~self.repeated
