"""Each module lists its timings in `CASES`."""
