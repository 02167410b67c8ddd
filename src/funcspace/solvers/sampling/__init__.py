"""Drawing random machines, and counting the functions that they compute."""
