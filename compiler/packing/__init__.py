"""Give buffers offsets in pools, so that buffers which are live together do not overlap.

Nothing here knows of models. `problem` states the task, and `packers.pack` solves it.
"""
