"""Who may enter, and when the lock moves. Events and a clock in, actions out; no I/O."""
