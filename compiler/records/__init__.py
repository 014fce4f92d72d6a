"""What tuning has measured: records, the logs that keep them, and which of them a build uses."""
