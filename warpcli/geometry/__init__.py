"""Grids and transforms. Sizes, indices, vectors and matrices are x first; only NumPy shapes run the other way."""
