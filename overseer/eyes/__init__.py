"""What commands do with the eyes: start and end them, read for them, and acknowledge rows."""
