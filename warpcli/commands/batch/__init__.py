"""Many warps in one run. Jobs come from a `listing` of inputs or a `manifest`, pass the `checks`, and `run`."""
