"""`heartlatch deid`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from heartlatch.cli import options
from heartlatch.cli.batch import each, lead_field, lead_note
from heartlatch.cli.output import remark, result
from heartlatch.errors import HeartlatchError, RecordingError
from heartlatch.privacy import DEFAULT_STRENGTH, DIAGNOSTIC_STRENGTH, Method

if TYPE_CHECKING:
    from heartlatch.drivers.recordings import Recording

_RISK = (
    f"At {DIAGNOSTIC_STRENGTH} a single lead keeps its diagnosis, but an attacker links 12 % of recordings "
    "to their owner among 67 people, and at 0 links 20 %. The default holds that under 8 %."
)
_MOSTLY_NORMAL = (
    "note: a single lead is drawn as normal unless a finding is all but certain. See --strength in --help."
)


def deid(
    recordings: Annotated[
        list[str], typer.Argument(metavar="RECORDING...", help="Recordings, or folders of them.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the new records go; made if missing.")],
    strength: Annotated[
        float, typer.Option(metavar="0..1", help=f"From 0, the most detail, to 1, the rhythm alone. {_RISK}")
    ] = DEFAULT_STRENGTH,
    method: Annotated[
        Method, typer.Option(help="The others are published methods, for comparison: they hide little.")
    ] = Method.PROTOTYPES,
    rate: options.Rate = None,
    channel: options.Lead = None,
    jobs: Annotated[
        int, typer.Option(min=1, metavar="N", help="Processes at most; each holds a recording.")
    ] = 4,
    as_json: options.Json = False,
) -> None:
    """Keep recordings' rhythm and diagnosis, and hide whose they are.

    By default a single lead keeps only the findings that are all but certain.
    This lowers the risk of being recognised; it is not anonymity. The output is not for treating a patient.
    """
    from heartlatch.drivers.recordings import recordings_named, vacant_record, write_wfdb
    from heartlatch.privacy.leads import standard_lead
    from heartlatch.privacy.methods import deidentify, random_name
    from heartlatch.workers import Workers

    if not 0 <= strength <= 1:
        raise typer.BadParameter("give a number from 0 to 1", param_hint="--strength")
    recordings = recordings_named(recordings)
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise HeartlatchError(f"Cannot make the folder {out}: {error.strerror}. Choose another.") from error
    vacant_record(out / random_name())
    if method is not Method.PROTOTYPES:
        remark(f"warning: {method} keeps much of the original signal. Its owner may still be recognised.")
    elif strength < DEFAULT_STRENGTH:
        remark(f"warning: this strength keeps more of who it is. {_RISK}")

    def save(path: str) -> tuple[Path, str | None, bool]:
        leads = _ecg_leads(path, rate, channel)
        try:
            saved = write_wfdb(out / random_name(), deidentify(leads, method, strength))
        except RecordingError as error:
            raise RecordingError(f"{path}: {error}") from error
        return (
            saved,
            lead_field(*(one.lead for one in leads)),
            len({standard_lead(one.lead) for one in leads}) == 1,
        )

    unexplained = method is Method.PROTOTYPES and strength > DIAGNOSTIC_STRENGTH
    with Workers(jobs).start(save, recordings, interruptible=False) as outputs:
        for path, (saved, lead, is_single) in each(recordings, lambda _: next(outputs)):
            if is_single and unexplained:
                remark(_MOSTLY_NORMAL)
                unexplained = False
            fields = {"recording": path, "lead": lead, "output": str(saved)}
            result(fields, f"{path}: saved as {saved}{lead_note(lead)}", as_json=as_json)


def _ecg_leads(path: str, rate: float | None, channel: str | None) -> list[Recording]:
    """Read the chosen channel, or else every channel that is an ECG."""
    from heartlatch.drivers.recordings import read, read_leads
    from heartlatch.drivers.recordings.choice import varies
    from heartlatch.privacy.leads import is_ecg, standard_lead

    if channel is not None:
        return [read(path, rate, channel)]
    channels = read_leads(path, rate)
    named = [one for one in channels if is_ecg(one.lead)]
    leads = [one for one in named if standard_lead(one.lead) is not None or varies(one.samples)]
    leads = channels if len(channels) == 1 else leads or [read(path, rate)]
    if len(leads) < len(channels):
        remark(f"note: {path}: left out {len(channels) - len(leads)} channel(s) that are no ECG.")
    return leads
