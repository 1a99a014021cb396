"""The page that shows a colony, live or recorded."""
