"""The model folder, and exports for other runtimes."""
