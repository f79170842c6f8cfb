"""`python -m evotune.service` is the `evotune` program."""

import sys

from .cli.app import main

sys.exit(main())
