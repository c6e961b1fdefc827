"""The edge: wire formats, serial and MQTT links, and recordings."""
