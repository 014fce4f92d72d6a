"""The views of a compilation, and the command line."""
