"""How many seeds each property test tries. The default keeps the whole run short."""

import os

SEEDS = int(os.environ.get("BAYPLAN_SEEDS", "3"))
