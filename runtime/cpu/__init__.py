"""Native code on the host: compiling it, loading it, and running it on several threads."""
