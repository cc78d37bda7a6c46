"""Telling the Captain of needs, and taking their replies."""
