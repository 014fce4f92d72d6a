"""The simulator's checking mode: log every access of every thread, then study the log."""
