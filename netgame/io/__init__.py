"""Tables and graphs in and out of files.

Reading takes three steps, whatever the input:

1. `load` and `formats` make a file, a folder or a frame into a `cells.Table` or a `cells.Matrix`.
2. `columns` says which column holds what. Under a guarantee `by_header` alone does.
3. `assemble` reads each cell of those columns, with `parsing` and `times`.

`tables`, `graphs`, `ids`, `item_table` and `node_tables` hold the readers that take these steps,
and `given` applies them to the arguments of netgame's functions. `write` and `stored` write,
through `saving`.
"""
