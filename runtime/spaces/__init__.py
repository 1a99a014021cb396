"""Where agents are: a grid, a plane or a network, each a field of the world."""
