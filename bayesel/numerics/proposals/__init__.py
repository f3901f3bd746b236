"""Approximations to a distribution, fitted to its draws: a chain of warps, then a mixture."""
