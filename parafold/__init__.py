"""AlphaFold 2 in two stages: searches on CPUs, the network on GPUs."""

__version__ = "0.1.0"
