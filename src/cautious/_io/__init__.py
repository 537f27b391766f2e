"""Files and frames in and out, and what each of their columns is."""
