"""Each module maps names to trials in `TRIALS`.

A trial takes its number, from which it picks a problem and a seed, and returns an estimate and
the truth. The truth is a float, or an estimate with a much smaller error.
"""
