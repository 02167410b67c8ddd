"""How work runs: compilation, threads, random streams, memory, progress and files."""

import time

# Source that is edited after this moment may not be the code that is running.
LOADED_AT = time.time()
