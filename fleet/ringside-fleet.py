#!/usr/bin/env python3
"""Runs ringside-fleet, from its link in bin or under spark-submit."""

import sys

# An installed copy is not to be written to.
sys.dont_write_bytecode = True

from ringside_fleet.cli import main  # noqa: E402

sys.exit(main(sys.argv[1:]))
