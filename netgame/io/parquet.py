"""Parquet out, through DuckDB. Tables are long, since Parquet is slow with thousands of columns."""

import os

import pandas as pd

from netgame.io.atomic import PathLike, atomic_file

_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "threads": 1,  # so that equal tables give equal bytes
    "temp_directory": "",
}


def write_parquet(frame: pd.DataFrame, path: PathLike) -> None:
    """Write the rows in order: float columns as float64, and every other column as text."""
    import duckdb

    with atomic_file(path, "wb") as stream, duckdb.connect(config=_SETTINGS) as database:
        database.execute("SET enable_progress_bar = false")
        columns = [
            duckdb.ColumnExpression(name)
            .cast(database.type("DOUBLE" if kind.kind == "f" else "VARCHAR"))
            .alias(name)
            for name, kind in frame.dtypes.items()
        ]
        table = database.from_df(frame).select(*columns)
        try:
            table.write_parquet(os.fspath(stream.name), use_tmp_file=False)
        except duckdb.IOException as error:
            raise OSError(f"Cannot write {path}: {error}") from None
