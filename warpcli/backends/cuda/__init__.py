"""The CUDA backend. It needs a driver, cuda-bindings and NVRTC, but no toolkit and no torch.

threads.py   how threads share out a job's points
variants.py   the launches that a job takes, and what each kernel is specialised on
nvrtc.py      finding the NVRTC that suits the driver
compiler.py   compiling with it, and the cache on disk
driver.py     checked driver calls, and a GPU with its context and loaded kernels
memory.py     memory on the GPU, kept for reuse
copies.py     copies to it and from it
backend.py    the `Backend`
"""
