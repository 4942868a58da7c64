"""Where JAX computes and in which precision. Nothing here changes JAX's global settings."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from netgame.device import mesh
from netgame.errors import InputError, TooLargeError, require_choice
from netgame.limits import require_memory
from netgame.options import option

DEVICES = ("auto", "cpu", "gpu", "mesh")
forcing_device_routes = ContextVar("forcing_device_routes", default=False)  # to test them on a CPU
_PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
_MEMORY_VARIABLES = (
    _PREALLOCATE,
    "XLA_PYTHON_CLIENT_ALLOCATOR",
    "XLA_PYTHON_CLIENT_MEM_FRACTION",
    "XLA_CLIENT_MEM_FRACTION",
)


@cache
def start_jax() -> None:
    """Start JAX so that it takes a GPU's memory as needed, and not three quarters at once.

    JAX reads the variable only as it starts. A JAX that is running already, or whose memory the
    user has set, stays as it is, and child processes inherit nothing.
    """
    if any(name in os.environ for name in _MEMORY_VARIABLES):
        return
    os.environ[_PREALLOCATE] = "false"
    try:
        jax.local_devices()
    finally:
        os.environ.pop(_PREALLOCATE, None)


def find_device(name: str) -> Any:
    """The JAX device for "cpu", "gpu" or "auto" (a GPU if there is one); the first for "mesh"."""
    require_choice("device", name, DEVICES)
    start_jax()
    if name in ("auto", "mesh"):
        return jax.local_devices()[0]
    try:
        return jax.local_devices(backend=name)[0]
    except RuntimeError:
        raise InputError(
            f"A GPU was asked for, but JAX finds none. Use {option('device', 'cpu')} or, on a "
            "machine with an NVIDIA GPU, install the CUDA build from the checkout: pip install "
            '".[gpu]", or ".[gpu-cuda13]" for a driver of version 580 or later.'
        ) from None


def device_for(device: str, *, is_large: bool) -> str:
    """The device for one job. "auto" leaves a small one to the CPU.

    A GPU takes tens of seconds to compile a job's programs, by when a CPU has done a small job.
    """
    return "cpu" if device == "auto" and not (is_large or forcing_device_routes.get()) else device


@contextmanager
def computing_on(device: str) -> Iterator[None]:
    """Enter at a public boundary, outside every jit: allows float64 and picks the device."""
    first = find_device(device)
    devices = jax.set_mesh(mesh.whole_mesh()) if device == "mesh" else nullcontext()
    try:
        with devices, jax.enable_x64(True), jax.default_device(first):
            yield
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error) and "Out of memory" not in str(error):
            raise
        raise TooLargeError(
            f"The {first.platform.upper()} ran out of memory. Keep fewer users, or use "
            f"{option('candidates', 'on')} or {option('solver', 'sparse')} where those "
            "apply."
        ) from None


@contextmanager
def without_tf32() -> Iterator[None]:
    """Full float32 in every product, for code that multiplies with `@`. It can decorate."""
    start_jax()
    with jax.default_matmul_precision("highest"):
        yield


def is_one_accelerator(device: str) -> bool:
    """Whether all the work should stay on the device. On a CPU, SciPy's routes are faster."""
    is_gpu = forcing_device_routes.get() or find_device(device).platform != "cpu"
    return is_gpu and device != "mesh"


def arrays_for(device: str) -> Any:
    """`jax.numpy` where the work stays on the device, and otherwise `numpy`."""
    return jnp if is_one_accelerator(device) else np


def device_room(device: str) -> float | None:
    """The bytes that a GPU, or a mesh of them, can still hold. None for a CPU."""
    if (memory := _gpu_memory(device)) is None:
        return None
    limit = float(memory.get("bytes_limit", np.inf))
    if device == "mesh":  # every process must come to the same figure
        return jax.device_count() * limit
    return limit - memory.get("bytes_in_use", 0)


def has_room(device: str, needed: float) -> bool:
    """Whether the device can hold so many more bytes. A CPU is left to the host's own limit."""
    room = device_room(device)
    return room is None or needed <= room


def _gpu_memory(device: str) -> dict[str, int] | None:
    first = find_device(device)
    return None if first.platform == "cpu" else first.memory_stats() or {}


def require_room(memory: float, on_device: float, device: str, work: str, way_out: str) -> None:
    """`require_memory`, for work that keeps `on_device` of those bytes on the device."""
    room = device_room(device)
    if room is not None and on_device > room:
        raise TooLargeError(
            f"{work} needs about {on_device / 1e9:.3g} GB on the GPU, which has "
            f"{room / 1e9:.3g} GB free. {way_out} {option('device', 'cpu')} uses the machine's "
            "memory instead."
        )
    require_memory(memory if room is None else memory - on_device, work, way_out)


def place(
    array: ArrayLike, device: str, dtype: DTypeLike = np.float64, fill: float = 0.0
) -> jax.Array:
    """Put an array on a device, unless it is there. Call it inside `computing_on`.

    A mesh splits it by rows, and pads every axis with `fill` until the devices' shares are equal.
    """
    if device == "mesh":
        return mesh.scatter(np.asarray(array), dtype, fill)
    if isinstance(array, jax.Array):
        return array.astype(np.dtype(dtype))
    return jax.device_put(np.asarray(array, dtype=dtype), find_device(device))


def keep_numbers(device: str, *numbers: Any) -> Any:
    """The numbers, sent once where the work stays on a device, so that no loop need send them."""
    return jax.device_put(numbers, find_device(device)) if is_one_accelerator(device) else numbers


def fetch(array: jax.Array, shape: tuple[int, ...]) -> np.ndarray:
    """Bring an array back to the host, less any padding. Call it inside `computing_on`."""
    return mesh.gather(array)[tuple(map(slice, shape))]


def matmul(left: jax.Array, right: jax.Array) -> jax.Array:
    """A product at the arrays' full precision; NVIDIA GPUs would round float32 to TF32."""
    if mesh.is_sharded() and right.ndim == 2:
        return mesh.ring_product(left, right)
    return jnp.matmul(left, right, precision="highest")
