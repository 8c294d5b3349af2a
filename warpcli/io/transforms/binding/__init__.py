"""Giving a file's numbers their meaning, for particular images."""
