"""The running service. service.py starts it, wiring.py joins its parts, and a heartbeat goes through doors/."""
