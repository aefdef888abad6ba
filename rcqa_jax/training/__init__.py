"""Training: the optimiser, one pure step, the devices that run it, the loop around it, and sweeps."""
