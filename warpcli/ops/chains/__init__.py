"""Following a chain of steps from output points to positions in the input."""
