import json

import paho.mqtt.client as mqtt


def test_staff_get_in_during_office_hours(virtual_site):
    site = virtual_site("heartlatch.toml", at="2027-03-01 09:00")
    site.enroll("alice", synthetic=0, badge="1001", groups=["staff"])
    front = site.door("front")

    front.touch("alice", badge="1001").expect(event_type="grant", person="alice")
    assert [pulse.seconds for pulse in front.pulses["gpio"]] == [5]

    site.wait(days=5)  # until Saturday
    front.badge("1001").expect(event_type="deny", reason="schedule")


def test_my_lock_is_told_to_open(live_site):
    site, commands = live_site("heartlatch.toml"), []
    lock = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    lock.on_message = lambda _, __, message: commands.append(json.loads(message.payload))
    lock.connect(*site.broker.address)
    lock.subscribe("heartlatch/door/lab/unlock")
    lock.loop_start()

    site.enroll("alice", synthetic=0, groups=["staff"])
    grant = site.door("lab").touch("alice").expect(event_type="grant").decision
    assert site.eventually(lambda: [command["id"] for command in commands] == [grant["id"]])
    lock.disconnect()
