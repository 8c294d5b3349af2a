"""Solving for the point that a step takes to a given one."""
