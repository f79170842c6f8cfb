"""The one place that tells a worker's TensorFlow which cores and which part of a GPU are its own."""

import ctypes
import gc
import os

from threadpoolctl import threadpool_limits

from . import program_cache

# Set on a node whose GPUs exist only as Ray resources, to the megabytes that each should seem to have.
# Trials are then placed and sized as on real ones, and train on the CPU. For tests of a cluster.
LOGICAL_GPU_MB = "EVOTUNE_LOGICAL_GPU_MB"

_MB = 2**20
# Each process's CUDA context and kernels lie outside TensorFlow's pool, but inside its share.
_CONTEXT_BYTES = 600 * _MB
# On a CPU, small networks train faster with wide vectors, XLA's own kernels and short machine code.
_CPU_FLAGS = (
    "--xla_cpu_prefer_vector_width=512 --xla_cpu_experimental_ynn_fusion_type= "
    "--xla_backend_optimization_level=1 --xla_cpu_multi_thread_eigen={threaded}"
)


class UnusableGpu(RuntimeError):
    """A trial was given a GPU that TensorFlow cannot use."""


def hide_gpus() -> None:
    """Ray lets a process that asked for no GPU see them all."""
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"


def pool_bytes(total: int, share: float) -> int:
    """What TensorFlow may allocate, so that all the trials on a GPU fit in it together."""
    portion = total * share
    return int(max(portion * 0.95 - _CONTEXT_BYTES, portion / 2))


def configure(cpus: int, gpu_share: float, tensorflow: bool) -> int | None:
    """Call once, before TensorFlow does anything. Returns the bytes of GPU memory that are this trial's."""
    logical = os.environ.get(LOGICAL_GPU_MB)
    real_gpu = gpu_share > 0 and not logical
    if not real_gpu:
        hide_gpus()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Otherwise TensorFlow takes all that it may at once. The limit below still holds.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    for pool in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"):
        os.environ[pool] = str(cpus)
    threadpool_limits(cpus)
    memory = pool_bytes(int(logical) * _MB, gpu_share) if logical and gpu_share else None
    if not tensorflow:
        return memory

    if not real_gpu:
        flags = _CPU_FLAGS.format(threaded=str(cpus > 1).lower())
        # Later flags win, so the user's own come last.
        os.environ["XLA_FLAGS"] = f"{flags} {os.environ.get('XLA_FLAGS', '')}".strip()
        program_cache.enable()
    # The import leaves many objects that live for ever, and every collection would walk over them.
    gc.disable()
    from .tensors import tf

    gc.freeze()
    gc.enable()
    tf.get_logger().setLevel("ERROR")
    tf.config.threading.set_intra_op_parallelism_threads(cpus)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    if real_gpu:
        gpus = tf.config.list_physical_devices("GPU")
        if not gpus:
            raise UnusableGpu(
                "TensorFlow cannot use the GPU that Ray found. For an NVIDIA card, check `nvidia-smi` and "
                'run `pip install ".[gpu]"` in evotune\'s folder on that node.'
            )
        memory = pool_bytes(_total_bytes(), gpu_share)
        limit = tf.config.LogicalDeviceConfiguration(memory_limit=memory // _MB)
        tf.config.set_logical_device_configuration(gpus[0], [limit])
    return memory


def _total_bytes() -> int:
    """The memory of the one GPU that Ray made visible, as the CUDA driver numbers them."""
    cuda, device, total = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_size_t()
    code = (
        cuda.cuInit(0)
        or cuda.cuDeviceGet(ctypes.byref(device), 0)
        or cuda.cuDeviceTotalMem_v2(ctypes.byref(total), device)
    )
    if code:
        raise UnusableGpu(f"The CUDA driver answered error {code}. Check `nvidia-smi` on that node.")
    return total.value
