"""The network, as Flax Linen modules. Nothing here reads or writes a file."""
