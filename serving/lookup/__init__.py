"""What the lookup service does, apart from speaking HTTP."""
