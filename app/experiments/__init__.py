"""Many runs, a table, and a claim that a stranger can check."""
