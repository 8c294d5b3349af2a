"""OpenEXR files: `structure` has what the library does not tell before it decodes, and `layers` picks channels."""
