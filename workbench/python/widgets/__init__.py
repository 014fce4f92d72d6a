"""The views as live widgets in a notebook."""
