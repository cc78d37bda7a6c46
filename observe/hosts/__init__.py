"""The lab's side of its hosts: the keeper, which holds one link to each, and the mirror of what they push."""
