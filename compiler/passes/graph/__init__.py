"""The passes over graph IR, one to a file. `pipeline.py` puts them in order."""
