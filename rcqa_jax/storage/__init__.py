"""What outlives a process: run directories, their checkpoints, and exported readers."""
