"""Reading and editing the text files that people write, and indexing them."""
