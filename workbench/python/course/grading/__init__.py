"""Grading with nbgrader: its commands and its gradebook, with a few of its steps replaced.

    generate_assignment   release.py     takes out what only teachers may see
    autograde             submission.py  finds a student's file, and reading.py reads it
                          restoring.py   puts the teacher's cells back
                          running.py     runs it, and outlives what watchdog.py has to stop
                          marks.py       gives marks only for explicit success
    export                export.py      writes a row and a reason for every file

config.py tells nbgrader about these steps. failures.py reads the graded notebooks afterwards.
"""
