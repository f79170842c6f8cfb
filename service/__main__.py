"""`python -m evotune.service` is the `evotune` program."""

import sys

from .cli import main

sys.exit(main())
