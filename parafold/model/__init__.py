"""One pass of the network as Haiku modules, from MSA sampling to the confidence heads. No I/O.

Algorithm numbers are those of the supplement to Jumper et al. (2021).
"""
