"""The hardware gate. JAX is imported in a child process only, so that an abort or a hang there is survived."""
