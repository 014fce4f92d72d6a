"""The kernel's half of the JupyterLab extension. The page's half is in workbench/labextension."""
