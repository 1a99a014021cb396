"""Bodies in Minecraft."""
