"""`digest`: what needs the Captain, and what has happened across a lab since some time. It only reads."""
