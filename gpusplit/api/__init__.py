"""The public functions. `gpusplit` exports them all."""
