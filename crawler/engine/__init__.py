"""One worker: the loop that moves requests from the scheduler through the parts to the store."""
