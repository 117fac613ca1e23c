"""Restrained Amber minimisation with OpenMM, which runs in a process of its own."""
