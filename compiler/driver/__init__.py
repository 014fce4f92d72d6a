"""Running the whole pipeline: `compile`, `lower` and `trace`."""
