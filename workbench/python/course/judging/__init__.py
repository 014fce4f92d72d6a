"""Judging an answer, out of the notebook's way.

The kernel keeps one worker, which has the compiler imported and never runs an answer itself. It
forks a child for each check, so a check starts at once and leaves nothing behind for the next.

worker.py     in the kernel and the worker: the whole check, and its marks
cases.py      in the child: one case, and the search for a smaller one that fails alike
limits.py     the child, and its limits on time and memory
lines.py      which line of the student's is to blame
"""
