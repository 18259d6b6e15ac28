"""The checks that need a GPU: `python -m socore_cuda.check`."""
