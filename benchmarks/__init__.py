"""Timings beside the fastest peer, and the calibration of error bars."""
