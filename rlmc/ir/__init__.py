"""What a program means: immutable nodes, expressions, tasks and schemas."""
