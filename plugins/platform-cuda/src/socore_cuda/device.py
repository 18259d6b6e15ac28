"""Everything that the runner asks of CUDA itself, and a stand-in that rehearses it on CPU tensors."""

import gc
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor


class Device(ABC):
    name: str
    target: torch.device
    processors: int

    @abstractmethod
    def stage(self, array: NDArray[Any]) -> Tensor:
        """Put `array` where the device can copy it from without the host waiting."""

    def upload(self, array: NDArray[Any]) -> Tensor:
        """Copy `array` to the device, in turn after the work that is queued."""
        return self.stage(array).to(self.target, non_blocking=True)

    @abstractmethod
    def upload_alongside(self, array: NDArray[Any]) -> Tensor:
        """Copy `array` while the queued work runs. Work that is queued later waits for it."""

    @abstractmethod
    def capture(self, step: Callable[[], None]) -> Callable[[], None]:
        """Record `step`, and return what replays it on the same tensors."""

    @abstractmethod
    def spare_memory(self, utilization: float) -> int:
        """The bytes that can still be taken within this share of the device."""

    @abstractmethod
    def release(self) -> None:
        """Wait for queued work, and hand back the memory that no tensor holds."""


class Gpu(Device):
    """The first visible GPU."""

    def __init__(self) -> None:
        self.target = torch.device("cuda", 0)
        properties = torch.cuda.get_device_properties(self.target)
        self.name, self.processors = properties.name, properties.multi_processor_count
        self._side = torch.cuda.Stream(self.target)  # type: ignore[no-untyped-call]
        self._graph_pool = torch.cuda.graph_pool_handle()

    def stage(self, array: NDArray[Any]) -> Tensor:
        # torch reuses pinned memory only after the copies out of it have ended.
        return torch.from_numpy(array).pin_memory()

    def upload_alongside(self, array: NDArray[Any]) -> Tensor:
        main = torch.cuda.current_stream()
        with torch.cuda.stream(self._side):
            tensor = self.upload(array)
        main.wait_stream(self._side)
        tensor.record_stream(main)
        return tensor

    def capture(self, step: Callable[[], None]) -> Callable[[], None]:
        # Kernels are compiled, and cuBLAS takes its workspace for the stream, outside the capture.
        self._side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._side):
            step()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(
            graph, pool=self._graph_pool, stream=self._side, capture_error_mode="thread_local"
        ):
            step()
        return graph.replay

    def spare_memory(self, utilization: float) -> int:
        torch.cuda.synchronize()
        free, total = torch.cuda.mem_get_info()
        return min(free, int(total * utilization) - torch.cuda.memory_reserved())

    def release(self) -> None:
        torch.cuda.synchronize()
        gc.collect()
        torch.cuda.empty_cache()


class Rehearsal(Device):
    """CPU tensors, for checking the runner under `TRITON_INTERPRET=1`. It never serves."""

    name = "CPU tensors"
    target = torch.device("cpu")
    processors = 1

    def __init__(self, memory: int = 2**30) -> None:
        self._memory = memory

    def stage(self, array: NDArray[Any]) -> Tensor:
        return torch.tensor(array)

    def upload_alongside(self, array: NDArray[Any]) -> Tensor:
        return self.upload(array)

    def capture(self, step: Callable[[], None]) -> Callable[[], None]:
        return step

    def spare_memory(self, utilization: float) -> int:
        return int(self._memory * utilization)

    def release(self) -> None:
        pass
