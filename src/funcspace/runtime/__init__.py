"""How work runs: compilation, threads, random streams, memory, progress and files."""
