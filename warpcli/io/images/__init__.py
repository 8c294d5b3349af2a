"""Pictures and volumes, one module per format."""
