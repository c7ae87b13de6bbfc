"""TensorRT engines: built on first use, cached, and run on any of their input shapes."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from edgeface.backends.cuda.builder import IS_RTX, LIBRARY, LOGGER, TARGET, BuildOptions, build_engine, trt
from edgeface.backends.cuda.driver import Gpu
from edgeface.backends.cuda.memory import DeviceBuffer
from edgeface.backends.cuda.shapes import Shape, Shapes
from edgeface.cache import CacheEntry, source_digest
from edgeface.errors import DeviceError
from edgeface.options import Precision
from edgeface.pack import INPUT, OUTPUTS, Pack, Stage
from edgeface.precision import Lowering
from edgeface.progress import progress

FLOAT_SIZE = 4


class Engine:
    """One stage of a pack. Lives until the GPU closes."""

    def __init__(self, gpu: Gpu, pack: Pack, stage: Stage, precision: Precision, shapes: Shapes) -> None:
        self.gpu, self.stage = gpu, stage
        lowering = Lowering(pack, stage, precision, TARGET)
        options = BuildOptions(*shapes.profile(stage), gpu.capability, min(1 << 30, gpu.memory // 8))
        # Every Orin has one name and capability, so the processors count too.
        device = LIBRARY, gpu.name, gpu.capability, gpu.processors
        key = lowering.key(), options, device, source_digest(Path(__file__).parent, pattern="builder.py")

        def build() -> bytes:
            with progress(f"Building the {stage} in {precision.upper()} for {gpu.name}; this is done once"):
                return build_engine(lowering, options, CacheEntry("timings", device))

        self._runtime = trt.Runtime(LOGGER)
        self._engine: Any = None
        self._config: Any = None
        self._compiled: tuple[CacheEntry, Any] | None = None
        gpu.resources.callback(self._release)
        self._engine = self._load(CacheEntry(f"{stage}-{precision}-engine", key), build)
        if IS_RTX:
            self._use_compiled_kernels(CacheEntry(f"{stage}-{precision}-jit", key, gpu.cuda_version))
        self.input = DeviceBuffer(gpu.resources, FLOAT_SIZE * math.prod(options.most))

    @property
    def scratch_size(self) -> int:
        engine = self._engine
        return (
            engine.device_memory_size_v2
            if hasattr(engine, "device_memory_size_v2")
            else engine.device_memory_size
        )

    def new_context(self, scratch: DeviceBuffer) -> Any:
        """Contexts share their scratch memory, which is safe because they all run on one stream."""
        engine = self._engine
        if IS_RTX:
            context = engine.create_execution_context(self._config)
        elif hasattr(trt, "ExecutionContextAllocationStrategy"):
            context = engine.create_execution_context(trt.ExecutionContextAllocationStrategy.USER_MANAGED)
        else:
            context = engine.create_execution_context_without_device_memory()
        if context is None:
            raise DeviceError(f"{LIBRARY} cannot start the {self.stage}; its log is above. Free GPU memory.")
        if hasattr(context, "set_device_memory"):
            context.set_device_memory(scratch.address, scratch.size)
        else:
            context.device_memory = scratch.address
        return context

    def save_compiled_kernels(self) -> None:
        """RTX compiles kernels for each new shape. Keeping them makes the next start quick."""
        if self._compiled:
            entry, cache = self._compiled
            if (kernels := bytes(cache.serialize())) != entry.read():
                entry.write(kernels)

    def _load(self, entry: CacheEntry, build: Callable[[], bytes]) -> Any:
        engine = self._runtime.deserialize_cuda_engine(entry.get(build))
        if engine is None:  # stale in a way that the key does not show
            entry.write(plan := build())
            engine = self._runtime.deserialize_cuda_engine(plan)
        if engine is None:
            raise DeviceError(
                f"{LIBRARY} cannot load the {self.stage} engine that it built for {self.gpu.name}; "
                "its log is above. Install a TensorRT that supports this GPU."
            )
        return engine

    def _use_compiled_kernels(self, entry: CacheEntry) -> None:
        engine = self._engine
        self._config = config = engine.create_runtime_config()
        config.set_execution_context_allocation_strategy(trt.ExecutionContextAllocationStrategy.USER_MANAGED)
        # The default starts on slow kernels, which a captured graph would keep for good.
        config.dynamic_shapes_kernel_specialization_strategy = (
            trt.DynamicShapesKernelSpecializationStrategy.EAGER
        )
        cache = config.create_runtime_cache()
        if stored := entry.read():
            cache.deserialize(stored)
        config.set_runtime_cache(cache)
        self._compiled = entry, cache

    def _release(self) -> None:
        """TensorRT's objects go with their last reference, and must go in this order."""
        self._config = None
        self._compiled = None
        self._engine = None
        self._runtime = None


class Execution:
    """An engine on one input shape. A captured graph holds its context's state, so each shape has its own."""

    def __init__(self, engine: Engine, shape: Shape, scratch: DeviceBuffer, owner: ExitStack) -> None:
        self._engine = engine
        self._context = context = engine.new_context(scratch)
        owner.callback(delattr, self, "_context")
        if not context.set_input_shape(INPUT, shape):
            raise DeviceError(
                f"The {engine.stage} engine does not take shape {shape}. Convert the pack again."
            )
        self.input = engine.input.address
        self.shapes = [tuple(context.get_tensor_shape(name)) for name in OUTPUTS[engine.stage]]
        self.outputs = [DeviceBuffer(owner, FLOAT_SIZE * math.prod(shape)).address for shape in self.shapes]
        for name, address in zip((INPUT, *OUTPUTS[engine.stage]), (self.input, *self.outputs), strict=True):
            context.set_tensor_address(name, address)

    def enqueue(self) -> None:
        if not self._context.execute_async_v3(int(self._engine.gpu.stream)):
            raise DeviceError(
                f"{LIBRARY} failed to run the {self._engine.stage}; its log is above. Free GPU memory."
            )
