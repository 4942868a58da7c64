"""QR and SVD in float64: by JAX on a GPU, and by SciPy on a CPU. JAX loads on the first call."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy import linalg

from netgame.errors import TooLargeError

_GPU_PAYS_ABOVE = 5e10  # the longer side times the square of the shorter


def qr(matrix: np.ndarray, device: str, *, with_q: bool) -> tuple[np.ndarray | None, np.ndarray]:
    """(Q if it is asked for, R) of a tall matrix, which it may overwrite."""
    if (found := _on_gpu(device, "qr", matrix, mode="reduced" if with_q else "r")) is not None:
        return (found[0], found[1]) if with_q else (None, found)
    mode = "economic" if with_q else "raw"
    q, r = linalg.qr(matrix, mode=mode, overwrite_a=True, check_finite=False)
    return q if with_q else None, r


def singular_values(matrix: np.ndarray, device: str) -> np.ndarray:
    """Largest first."""
    found = _on_gpu(device, "svdvals", matrix)
    return linalg.svdvals(matrix, check_finite=False) if found is None else found


def svd(
    matrix: np.ndarray, device: str, *, full_matrices: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A fast SVD, or SciPy's slower one on the rare matrix where that does not converge."""
    found = _on_gpu(device, "svd", matrix, full_matrices=full_matrices)
    if found is not None and np.isfinite(found[1]).all():
        return found
    try:
        return linalg.svd(matrix, full_matrices=full_matrices, check_finite=False)
    except linalg.LinAlgError:
        return linalg.svd(matrix, full_matrices=full_matrices, lapack_driver="gesvd")


def device_bytes(rows: int, columns: int, *, full_matrices: bool) -> float:
    """The most that a GPU holds: the matrix, its copies, the factors and cuSOLVER's workspace."""
    return 48.0 * rows * columns + 24.0 * (max if full_matrices else min)(rows, columns) ** 2


def _on_gpu(device: str, name: str, matrix: np.ndarray, **options: Any) -> Any:
    """The result of `jax.numpy.linalg`'s function `name`, on the host. None if no GPU has room."""
    import jax

    from netgame.device.devices import computing_on, device_for, has_room, is_one_accelerator, place

    rows, columns = matrix.shape
    device = device_for(device, is_large=rows * columns * min(rows, columns) > _GPU_PAYS_ABOVE)
    needed = device_bytes(rows, columns, full_matrices=options.get("full_matrices", False))
    if not (is_one_accelerator(device) and has_room(device, needed)):
        return None
    factorise = jax.jit(getattr(jax.numpy.linalg, name), static_argnames=list(options))
    with suppress(TooLargeError), computing_on(device):  # only cuSOLVER knows its workspace
        return jax.tree.map(np.array, factorise(place(matrix, device), **options))
    return None
