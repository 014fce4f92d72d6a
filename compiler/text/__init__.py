"""The text form: a subset of Python that is read with `ast` and never evaluated."""
