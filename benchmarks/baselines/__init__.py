"""Programs that do the least that a job needs, to measure the product against."""
