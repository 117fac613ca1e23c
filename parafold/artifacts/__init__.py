"""Schema, validation, and atomic reading and writing of every file that crosses a stage."""
