"""Runs Home Assistant's core and its MQTT integration, and prints every change of state as JSON.

It is run by Home Assistant's own Python, with a folder and the broker's port. The `hass` command is not used,
because it always starts a web server and integrations that reach for the internet.
"""

import asyncio
import json
import logging
import sys
from importlib.resources import files

from homeassistant import bootstrap, config_entries, const, core, core_config, loader, setup

WEB_SERVER = ("http", "file_upload")  # MQTT needs them only to upload a certificate


def requirements():
    """The libraries that the integrations import, which Home Assistant would otherwise fetch as it starts."""
    for name in ("mqtt", "hassio", "backup", "http", "network"):
        manifest = files("homeassistant") / "components" / name / "manifest.json"
        yield from json.loads(manifest.read_text()).get("requirements", ())


def only_loopback(event, arguments):
    if event == "socket.bind" and arguments[1] == ("", 0):
        return  # paho does this before it connects
    if event in {"socket.bind", "socket.connect", "socket.sendto"}:
        host = arguments[1][0]
    elif event == "socket.getaddrinfo":
        host = arguments[0]
    else:
        return
    if host not in {"127.0.0.1", "::1"}:
        logging.getLogger(__name__).error("Refused to use %s", host)
        raise PermissionError(host)


@core.callback
def show(event):
    state = event.data["new_state"]
    now = state and {"state": state.state, **state.attributes}
    print(json.dumps({"entity": event.data["entity_id"], "now": now}), flush=True)


async def run(folder, port):
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    assert await bootstrap.async_load_base_functionality(hass)
    assert await setup.async_setup_component(hass, "homeassistant", {})
    await core_config.async_process_ha_core_config(hass, {})
    for name in WEB_SERVER:
        hass.config.components.add(name)
    hass.bus.async_listen(const.EVENT_STATE_CHANGED, show)
    await hass.async_start()

    # This is the dialogue in which a user adds the integration.
    flow = await hass.config_entries.flow.async_init("mqtt", context={"source": "user"})
    flow = await hass.config_entries.flow.async_configure(flow["flow_id"], {"next_step_id": "broker"})
    other = {"set_client_cert": False, "set_ca_cert": "off", "transport": "tcp"}
    answers = {"broker": "127.0.0.1", "port": int(port), "other_settings": other}
    flow = await hass.config_entries.flow.async_configure(flow["flow_id"], answers)
    assert flow["type"] == "create_entry", flow
    print(f"Home Assistant {const.__version__} is running.", flush=True)
    await asyncio.Future()


if __name__ == "__main__":
    if sys.argv[1:] == ["--requirements"]:
        print(*requirements())
    else:
        logging.basicConfig(level=logging.WARNING)
        sys.addaudithook(only_loopback)
        asyncio.run(run(*sys.argv[1:]))
