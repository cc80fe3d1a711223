"""From a program to a checked, rewritten DAG."""

import rlmc.planner.costs
import rlmc.planner.parts
import rlmc.planner.themes  # noqa: F401 (they fill the registry)
