"""The process that keeps a lab's links to its hosts."""
