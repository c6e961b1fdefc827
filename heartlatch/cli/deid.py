"""`heartlatch deid`."""

from pathlib import Path
from typing import Annotated

import typer

from heartlatch.cli import options
from heartlatch.cli.output import remark, result
from heartlatch.errors import HeartlatchError
from heartlatch.privacy.choice import DEFAULT_STRENGTH, Method


def deid(
    recordings: options.Recordings,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the new records go; made if missing.")],
    strength: Annotated[
        float, typer.Option(metavar="0..1", help="From 0, the most detail, to 1, the rhythm alone.")
    ] = DEFAULT_STRENGTH,
    method: Annotated[
        Method, typer.Option(help="The others are published methods, for comparison: they hide little.")
    ] = Method.PROTOTYPES,
    rate: options.Rate = None,
    channel: options.Channel = None,
    jobs: Annotated[
        int, typer.Option(min=1, metavar="N", help="Processes at most; each holds a recording.")
    ] = 4,
    as_json: options.Json = False,
) -> None:
    """Keep recordings' rhythm and diagnosis, and hide whose they are.

    This lowers the risk of being recognised; it is not anonymity. The output is not for treating a patient.
    """
    from heartlatch.cli.deid_batch import Order
    from heartlatch.drivers.recordings import vacant_record
    from heartlatch.privacy.methods import random_name

    if not 0 <= strength <= 1:
        raise typer.BadParameter("give a number from 0 to 1", param_hint="--strength")
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise HeartlatchError(f"Cannot make the folder {out}: {error.strerror}. Choose another.") from error
    vacant_record(out / random_name())
    if method is not Method.PROTOTYPES:
        remark(f"warning: {method} keeps much of the original signal. Its owner may still be recognised.")

    for path, saved in Order(out, method, strength, rate, channel).save_all(recordings, jobs):
        result({"recording": path, "output": str(saved)}, f"{path}: saved as {saved}", as_json=as_json)
