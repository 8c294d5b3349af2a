"""Commands that verify things and change nothing."""
