"""Importers: other programs' models in, graph IR out."""
