"""What every other layer builds on: errors, dtypes, devices, the registry and allocators."""
