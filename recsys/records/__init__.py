"""What goes in and comes out, as plain data. Nothing here loads NumPy."""
