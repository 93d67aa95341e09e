"""One file per method: its parameters, loss and prediction. No I/O."""
