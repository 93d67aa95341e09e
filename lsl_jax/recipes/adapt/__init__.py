"""The adaptation job."""
