"""From the cells of a `Table` to numbers, booleans, dates and categories."""
