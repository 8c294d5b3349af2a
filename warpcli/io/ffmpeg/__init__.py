"""Opening and decoding clips through PyAV. Nothing here imports NumPy, so the command can start on a clip before it."""
