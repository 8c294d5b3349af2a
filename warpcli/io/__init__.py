"""Files. Each tool's axes, signs and units are converted here, and nowhere else."""
