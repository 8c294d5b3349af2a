"""Sampling, pooling and field algebra on arrays, for any backend."""
