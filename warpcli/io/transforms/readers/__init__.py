"""A module for each kind of transform file. Each gives what the file holds, and knows nothing of the images."""
