"""What the eyes have seen, delivered and had acknowledged, and the records of their process."""
