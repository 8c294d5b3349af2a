"""NIfTI files: `header` serves both images and fields."""
