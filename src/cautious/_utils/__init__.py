"""Labels, seeds, warnings and matrices, as every layer above takes them."""
