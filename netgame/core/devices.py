"""Where JAX computes and in which precision. Nothing here changes JAX's global settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from netgame.core.errors import InputError, require_choice

DEVICES = ("auto", "cpu", "gpu")


def find_device(name: str) -> Any:
    """The JAX device for "cpu", "gpu" or "auto" (a GPU if there is one)."""
    require_choice("device", name, DEVICES)
    if name == "auto":
        return jax.local_devices()[0]
    try:
        return jax.local_devices(backend=name)[0]
    except RuntimeError:
        raise InputError(
            "A GPU was asked for, but JAX finds none. Use --device cpu or, on a machine with an "
            'NVIDIA card, install the CUDA build from the checkout: pip install ".[gpu]".'
        ) from None


@contextmanager
def computing_on(device: str) -> Iterator[None]:
    """Enter at a public boundary, outside every jit: allows float64 and picks the device."""
    with jax.enable_x64(True), jax.default_device(find_device(device)):
        yield


def place(array: ArrayLike, device: str, dtype: DTypeLike = np.float64) -> jax.Array:
    """Put a host array on a device. Call it inside `computing_on`."""
    return jax.device_put(np.asarray(array, dtype=dtype), find_device(device))


def matmul(left: jax.Array, right: jax.Array) -> jax.Array:
    """A product at the arrays' full precision; NVIDIA cards would round float32 to TF32."""
    return jnp.matmul(left, right, precision="highest")
