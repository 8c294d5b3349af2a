"""What can be measured of a chain, and a chain as one dense field."""
