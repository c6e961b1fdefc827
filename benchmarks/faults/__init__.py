"""Seeded fault drills on real parts, all on loopback. Each ends by itself."""
