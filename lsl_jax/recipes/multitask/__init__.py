"""The multi-task job."""
