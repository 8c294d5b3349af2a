"""TIFF files: `pages` has their pixels, `description` reads what is said of those, and `writing` says it again."""
