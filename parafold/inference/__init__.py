"""Runs the network on features: padding, compilation, recycling, retries and saving.

`jobs`, `results` and `environment` do not import JAX, so that finished work is skipped before anything is loaded.
"""
