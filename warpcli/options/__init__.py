"""The names that users choose between, and their checked forms. No NumPy here: `--help` imports this."""
