"""Schedules: checked rewrites that change how a kernel runs, and never what it computes."""
