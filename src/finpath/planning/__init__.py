"""Compare candidate receiver layouts by simulation."""
