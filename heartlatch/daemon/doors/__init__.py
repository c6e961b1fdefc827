"""Running sensors and doors: everything that a door needs from outside, and the devices that it drives."""
