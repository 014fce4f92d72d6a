"""A compilation as plain data for the views: its branches, its origins and what is selected."""
