"""Where kernels run: one small interface, the CPU and CUDA behind it, and the choice between them."""
