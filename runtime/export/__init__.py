"""An executable as files for a C program. folder.py runs the steps in order."""
