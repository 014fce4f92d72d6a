"""What every pass shares: its description, its options, and the way that it is run."""
