"""Everything that talks to the outside: wire formats, serial and MQTT links, door hardware and recordings."""
