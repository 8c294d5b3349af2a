"""Jobs on files: open what they name, plan them, and run their tiles."""
