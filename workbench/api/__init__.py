"""Tensorglass: a tensor compiler workbench for JupyterLab."""
