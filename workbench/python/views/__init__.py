"""Pure functions from data to HTML or a figure."""
