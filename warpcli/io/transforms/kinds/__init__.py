"""What a transform file can hold. Each kind of content knows how to become steps."""
