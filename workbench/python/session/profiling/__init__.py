"""Measuring a compilation: profiles, comparisons, sweeps and values, now or in the background."""
