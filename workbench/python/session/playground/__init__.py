"""The schedule playground: controls become schedule steps, whose result is drawn and timed."""
