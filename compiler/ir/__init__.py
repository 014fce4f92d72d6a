"""The two immutable IRs, graphs and loops, and the module that holds them both."""
