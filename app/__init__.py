"""What people call: the command line and its Python calls."""
