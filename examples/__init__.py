"""Programs that show tilewright at work. Each runs as a script."""
