"""Everything needed to run a compiled model. Nothing here imports the compiler."""
