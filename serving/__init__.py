"""What is published, where it is kept, and the HTTP service that looks it up."""
