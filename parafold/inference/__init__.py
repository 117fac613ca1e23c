"""Runs the network on features: padding, compilation, recycling, retries and saving.

`batch` and what it imports at the top need no JAX, so that finished work is skipped before anything is loaded.
"""
