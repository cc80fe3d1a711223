"""From a program to a checked, rewritten DAG."""

import rlmc.planner.costs  # noqa: F401 (it fills the registry)
