"""The commands of the `evotune` program."""

import time

# A budget counts from here, before any slow import.
BEGAN = time.time()
