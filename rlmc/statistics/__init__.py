"""The mathematics behind estimates and cascades. It knows nothing of rows, plans or models."""
