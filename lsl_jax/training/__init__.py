"""The pure step, the loop, devices and saved arrays."""
