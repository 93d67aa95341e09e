"""The text encoders: their architectures, pooling and name tables."""
