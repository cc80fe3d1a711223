"""From a program to a checked, rewritten DAG."""
