"""The drill for a device whose own link to the broker stalls, while the daemon's stays well."""

from collections.abc import Iterator
from itertools import count

from benchmarks.faults.stage import Stage
from rig.packets import PacketSender, packet
from rig.programs import ALICE
from rig.stalls import Board, Proxy

STALLS_S = (5, 5, 8, 8, 12, 25)  # the shortest holds a touch that would have been granted
_FIRST_VISIT = 20_000  # beyond those of the stage's own touches, or these would be denied as replays


def stalled_links(stage: Stage) -> Iterator[float]:
    """Stall a device's link while Alice shows her badge and touches. Nothing may open until she comes again."""
    stage.keep_busy()
    visits = count(_FIRST_VISIT)
    with Proxy(stage.broker.port) as proxy, PacketSender(proxy.port) as hose:
        boards = {
            "lab": Board(lambda data: hose.send(packet("ecg/lab", data))),
            "desk": Board(lambda data: hose.send(packet("ecg/desk", data))),
        }
        for stall_s in STALLS_S:
            for door, board in boards.items():
                board.idle(stage.random.choice([0, 2.5]))  # some devices are silent until they are touched
                unlocks, dropped = len(stage.witness.on("/unlock")), _dropped(stage, door)
                with proxy.stalled():
                    hose.send(packet(f"heartlatch/door/{door}/badge", b"1001"))
                    board.stream(board.touch(ALICE, min(stall_s, 8), next(visits)))
                    board.idle(max(stall_s - 8, 0.2))
                board.idle(1.5)
                stage.forbidden += len(stage.witness.on("/unlock")) - unlocks
                stage.forbidden += _dropped(stage, door) == dropped  # then the backlog never came
            yield stage.recovery()
            boards["lab"].idle(1)  # so that the unlock of that recovery has arrived


def _dropped(stage: Stage, sensor: str) -> int:
    return int(stage.witness.json(f"sensor/{sensor}/state", 1)[-1]["dropped"])
