"""A compilation as plain data for the views: its stages, and the differences between texts."""
