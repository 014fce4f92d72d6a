"""The exercises of the lessons. `course.exercise("fusion.x")` is the attribute x of fusion.py."""
