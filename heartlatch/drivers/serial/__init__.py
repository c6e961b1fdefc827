"""Serial ports, and the boards on them."""
