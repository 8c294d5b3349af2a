"""TIFF files: `pages` has their pixels, and `tags` what is said of those."""
