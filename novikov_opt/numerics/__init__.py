"""Arrays, factorisations, rounding, compiled code, threads and memory."""
