"""Turn PyTensor graphs of one point into fast functions of many points."""
