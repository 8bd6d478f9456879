"""Error diffusion in integers: the same dots on every device and in every batch."""
