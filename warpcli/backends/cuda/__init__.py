"""The CUDA backend. It needs a driver, cuda-bindings and NVRTC, but no toolkit and no torch.

geometry.py   how threads share out a job's points
variants.py   the launches that a job takes, and what each kernel is specialised on
compiler.py   NVRTC, and its cache on disk
driver.py     checked driver calls, and a GPU with its context and loaded kernels
backend.py    the `Backend`
"""
