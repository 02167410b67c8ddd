"""From each kind of file, and from arrays and data frames, to a `Table`."""
