"""The cuda platform on CPU tensors, with its kernels interpreted."""

from socore.platform import hookimpl
from socore_cuda import plugin as cuda
from socore_cuda.device import Rehearsal
from socore_cuda.runner import CudaRunner


class Rehearsed:
    describe = staticmethod(cuda.describe)
    options_schema = staticmethod(cuda.options_schema)
    supports_structured_output = staticmethod(cuda.supports_structured_output)

    @hookimpl
    def make_runner(self, checkpoint, args, options):
        return CudaRunner(checkpoint, args, Rehearsal(), **options)
