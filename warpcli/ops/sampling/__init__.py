"""Reading an image at given positions: the kernel calls, and images made ready for them."""
