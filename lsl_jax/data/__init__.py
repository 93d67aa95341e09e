"""Reading, tokenizing, packing and batch order."""
