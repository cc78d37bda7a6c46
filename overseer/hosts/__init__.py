"""Acting across hosts. `carrying` and `fanning` are the lab's side; `serving` and what it imports are the host's."""
