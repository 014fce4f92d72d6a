"""The default schedules, built from the same checked steps that users have.

A strategy looks only at a kernel's loops and at the target, never at which operators it came
from, so a user's own operator is scheduled like a built-in one of the same form.
"""
