import numpy as np
import pytest

from heartlatch.drivers.rate import RateMeter


def followed(times, configured=250):
    """Each rate that is taken up, when blocks of five samples arrive at these times. NaN is a break."""
    meter, rates = RateMeter(configured), [configured]
    for now in times:
        if np.isnan(now):
            meter.pause()
        elif meter.count(5, now) and (rate := meter.instead_of(rates[-1])):
            rates.append(rate)
    return rates[1:]


def flow(rate, seconds, since=0):
    return np.arange(since, since + seconds, 5 / rate)


@pytest.mark.parametrize("rate", [192, 225, 240, 275])
def test_a_steady_rate_is_followed_once_though_usb_delivers_in_bunches(rate):
    assert followed(np.ceil(flow(rate, 120) / 0.016) * 0.016) == [pytest.approx(rate, rel=0.003)]


def test_short_touches_add_up_to_a_measurement():
    touches = [np.append(flow(225, 4, since), np.nan) for since in (0, 60, 120)]
    assert (followed(np.concatenate(touches[:2])), followed(np.concatenate(touches))) == ([], [225])


@pytest.mark.parametrize(
    "times",
    [
        flow(253, 60),
        flow(500, 60),
        np.concatenate([flow(250, 20), flow(250, 20, 21.4)]),
        np.concatenate([flow(250, 20), flow(400, 2.3, 21.4), flow(250, 20, 23.7)]),
        np.concatenate([flow(200 + 35 * (n % 2), 2.6, 2.6 * n) for n in range(8)]),
    ],
    ids=["nearly right", "played at speed", "a stall", "a backlog", "unsteady"],
)
def test_nothing_else_is_followed(times):
    assert followed(times) == []


def test_a_rate_at_which_no_door_works_is_not_followed():
    assert followed(flow(90, 30), configured=100) == []
