"""From frames to a name: reference trees, the UCL gate and the matchers."""
