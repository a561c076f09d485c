"""Speed figures, each beside a baseline measured in the same run. Run them with `make bench`."""
