import json
import sqlite3
import sys

import paho.mqtt.client as mqtt


def keep(_client, _userdata, message):
    row = json.loads(message.payload)["id"], message.payload.decode()
    if trail.execute("INSERT OR IGNORE INTO events VALUES (?, ?)", row).rowcount:  # 0 for a duplicate
        print(row[1], flush=True)


trail = sqlite3.connect("events.db", autocommit=True)
trail.execute("CREATE TABLE IF NOT EXISTS events (id TEXT PRIMARY KEY, event TEXT)")
client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, "trail", clean_session=False)
topics = [("heartlatch/door/+/event", 1), ("heartlatch/admin/event", 1)]
client.on_connect, client.on_message = lambda *_: client.subscribe(topics), keep
client.connect(sys.argv[1], int(sys.argv[2]))
client.loop_forever()
