"""The only code that reads PyMC models and PyTensor graphs."""
