"""The compiler: from a model to an executable. Nothing here imports Jupyter or matplotlib."""
