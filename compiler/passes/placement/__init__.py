"""The passes that put values on devices."""
