"""Camera calibrations. `colmap` and `opencv` find the cameras in a file, and `camera` undistorts by one of them."""
