"""`freshrec evaluate`: its options, its files, and what it prints."""
