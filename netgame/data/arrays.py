"""A caller's frames and matrices, checked and converted to pandas, NumPy and SciPy."""

import os
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.errors import InputError
from netgame.limits import row_blocks

PANDAS_INDEX = "__index_level_0__"  # Arrow's name for an unnamed index of pandas


class ForeignFrame(Protocol):
    """A table of Polars, Arrow or another library that Narwhals knows."""

    @property
    def columns(self) -> Any: ...


Frame: TypeAlias = pd.DataFrame | ForeignFrame


def is_frame(data: object) -> bool:
    """Whether this is a table with named columns, of any library."""
    return hasattr(type(data), "columns")


def is_path(data: object) -> bool:
    """Whether this is the name of a file, and not data."""
    return isinstance(data, str | os.PathLike)


def is_networkx(data: object) -> bool:
    """Whether this is a graph of NetworkX, which need not be imported to tell."""
    return hasattr(data, "is_directed")


def as_pandas(frame: Frame) -> pd.DataFrame:
    """The same table in pandas, converted column by column so that no id is rounded."""
    if isinstance(frame, pd.DataFrame):
        return frame
    import narwhals as nw

    table, columns = _wrapped(frame), {}
    if isinstance(table, nw.LazyFrame):
        table = table.collect()
    for column in table.iter_columns():
        if column.dtype in (nw.Categorical, nw.Enum):
            column = column.cast(nw.String)
        if column.dtype.is_nested():
            columns[column.name] = np.fromiter(column.to_list(), object, len(column))
        elif column.dtype.is_integer() and column.null_count():  # as floats, long ids would round
            columns[column.name] = np.array(column.to_list(), dtype=object)
        else:
            columns[column.name] = column.to_numpy()  # which gives times in UTC
    index = columns.pop(PANDAS_INDEX, None)
    return pd.DataFrame(columns, index, copy=False)


def has_index(given: Frame, converted: pd.DataFrame) -> bool:
    """Whether a frame came with an index, and did not get mere row numbers from `as_pandas`."""
    return converted is given or not isinstance(converted.index, pd.RangeIndex)


def names_of(frame: Frame) -> list[Any]:
    """The columns' names. A lazy table is not computed for them."""
    if isinstance(frame, pd.DataFrame):
        return list(frame.columns)
    return list(_wrapped(frame).collect_schema())


def as_numpy(values: Any) -> Any:
    """A PyTorch tensor as an array, without importing PyTorch. Anything else stays as it is."""
    if hasattr(values, "detach") and hasattr(values, "numpy"):
        try:
            tensor = values.detach().cpu()
            is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
            return (tensor.float() if is_narrow else tensor).numpy()  # NumPy has no bfloat16
        except (TypeError, RuntimeError) as error:
            raise InputError(
                f"This tensor cannot be read ({str(error).splitlines()[0][:200]}). Give a dense "
                "tensor that holds its values."
            ) from None
    if str(getattr(values, "dtype", "")) == "bfloat16":  # as JAX makes them
        return np.asarray(values, np.float32)
    return values


def as_column(values: Any, name: str) -> Any:
    """A list, an array or a Series. Going over a table itself would give its columns' names."""
    if is_frame(values):
        frame = as_pandas(values)
        if frame.shape[1] != 1:
            raise InputError(
                f"The {name} are a table of {frame.shape[1]:,} columns. Give only their column."
            )
        return frame.iloc[:, 0]
    if isinstance(values, os.PathLike):
        raise InputError(f"The {name} were expected, not the path {values}. Use netgame.read_ids.")
    is_foreign = hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__")
    return (
        np.asarray(values) if is_foreign and not isinstance(values, pd.Series) else as_numpy(values)
    )


def _wrapped(frame: Any) -> Any:
    import narwhals as nw

    try:
        return nw.from_native(frame)
    except (TypeError, nw.exceptions.NarwhalsError) as error:
        raise InputError(
            f"This {type(frame).__name__} cannot be read ({str(error).splitlines()[0][:200]}). "
            "Give a table of pandas, Polars or Arrow, with a name of its own for each column."
        ) from None


# Matrices.


def as_matrix(values: Any, name: str) -> Any:
    """A canonical float64 CSR copy of a sparse matrix, or a read-only view of a dense one."""
    if sparse.issparse(values):
        _require_real(values, name)
        matrix = sparse.csr_array(values, dtype=np.float64, copy=True)
        matrix.sum_duplicates()
        return matrix
    values = as_numpy(values)
    try:
        dense = np.asarray(values)
        if dense.dtype == object:
            dense = dense.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular table of numbers: {error}.") from None
    _require_real(dense, name)
    view = (dense if dense.dtype == np.float32 else dense.astype(np.float64, copy=False)).view()
    view.flags.writeable = False
    return view


def first_non_finite(matrix: Any) -> tuple[int, int] | None:
    """The row and column of the first NaN or infinity, if there is one."""
    if sparse.issparse(matrix):
        bad = np.flatnonzero(~np.isfinite(matrix.data))
        if not bad.size:
            return None
        row = np.searchsorted(matrix.indptr, bad[0], side="right") - 1
        return int(row), int(matrix.indices[bad[0]])
    for start, stop in row_blocks(*matrix.shape):
        finite = np.isfinite(matrix[start:stop])
        if not finite.all():
            row, column = np.argwhere(~finite)[0]
            return start + int(row), int(column)
    return None


def entry_rows(matrix: sparse.csr_array) -> np.ndarray:
    """The row of each stored entry of a CSR matrix."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def with_data(matrix: sparse.csr_array, data: np.ndarray) -> sparse.csr_array:
    """A CSR matrix with the same stored cells as `matrix` and other values."""
    return sparse.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def _require_real(values: Any, name: str) -> None:
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {values.dtype}. Convert them first.")
    if values.ndim != 2:
        raise InputError(
            f"{name} must have rows and columns, but its shape is {values.shape}. "
            "Reshape it to two dimensions."
        )
