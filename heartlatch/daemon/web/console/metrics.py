"""Health and Prometheus metrics. Neither names a person."""

from collections.abc import Iterator

from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from heartlatch.access.events import Event, EventType
from heartlatch.daemon.web import health as daemon_health
from heartlatch.daemon.web.api.calls import WIRING
from heartlatch.daemon.wiring import Wiring

_ATTEMPT_BUCKETS_S = (5, 10, 15)  # an event gives no finer duration

routes = web.RouteTableDef()


class Metrics(Collector):
    """Counts events as they come, and reads the rest when it is asked."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self.registry = registry = CollectorRegistry()
        self._events = Counter(
            "heartlatch_events", "Events at doors.", ("door", "event_type", "reason"), registry=registry
        )
        self._seconds = Histogram(
            "heartlatch_grant_seconds",
            "From a touch to its grant.",
            buckets=_ATTEMPT_BUCKETS_S,
            registry=registry,
        )
        registry.register(self)
        ProcessCollector(registry=registry)
        wiring.journal.listeners.add(self._count)

    def collect(self) -> Iterator[Metric]:
        """The present state."""
        wiring = self._wiring
        checks = GaugeMetricFamily("heartlatch_healthy", "Whether a part works.", labels=["part"])
        for part, works in daemon_health.checks(wiring).items():
            checks.add_metric([part], works)
        alarms = GaugeMetricFamily("heartlatch_alarm", "An alarm that is raised.", labels=["door", "alarm"])
        for name, door in wiring.doors.items():
            for alarm in door.door.latch.alarms:
                alarms.add_metric([name, alarm], 1)
        connected = GaugeMetricFamily("heartlatch_sensor_connected", "Whether it is.", labels=["sensor"])
        rates = GaugeMetricFamily("heartlatch_sensor_rate_hertz", "Samples a second.", labels=["sensor"])
        drops = CounterMetricFamily("heartlatch_sensor_drops", "Input thrown away.", labels=["sensor"])
        for name, sensor in wiring.sensors.items():
            connected.add_metric([name], sensor.connected)
            drops.add_metric([name], sensor.dropped.total())
            if sensor.measured_rate:
                rates.add_metric([name], sensor.measured_rate)
        yield from (checks, alarms, connected, rates, drops)
        yield GaugeMetricFamily(
            "heartlatch_people", "People enrolled.", len(wiring.rules.roster.snapshot.people)
        )

    def _count(self, event: Event, _durable: bool) -> None:  # noqa: FBT001
        if event.door:  # an output's reason is a device's own text, of which there may be no end
            self._events.labels(
                event.door, event.event_type, "" if event.event_type is EventType.OUTPUT else event.reason
            ).inc()
        if event.event_type is EventType.GRANT:
            self._seconds.observe(event.seconds or 0)


METRICS = web.AppKey("metrics", Metrics)


@routes.get("/health")
async def health(request: web.Request) -> web.Response:
    """200 while decisions can be made and recorded, and 503 otherwise."""
    report = daemon_health.health(request.app[WIRING])
    return web.json_response(report, status=503 if report["status"] == "failing" else 200)


@routes.get("/metrics")
async def _metrics(request: web.Request) -> web.Response:
    return web.Response(body=generate_latest(request.app[METRICS].registry), content_type="text/plain")
