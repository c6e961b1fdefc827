"""Running sensors and doors.

A heartbeat goes from sensor.py through backlog.py and ecg/tracker.py to runner.py, which feeds access/door.py
and drives the outputs that devices.py has built.
"""
