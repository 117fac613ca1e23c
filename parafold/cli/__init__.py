"""One thin subcommand per step. Each module has `USAGE`, `define_flags(flags)` and `run(arguments, flags)`."""
