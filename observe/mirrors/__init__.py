"""What each host last pushed, for readers that never wait for a link."""
