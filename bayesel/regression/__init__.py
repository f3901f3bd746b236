"""Model averaging over the terms of a regression formula."""
