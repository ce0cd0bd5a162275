"""How hard each site may be asked: policy with no I/O and no clock of its own."""
