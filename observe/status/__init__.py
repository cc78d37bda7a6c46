"""How a project or a whole lab stands, and what in it needs a person. It only reads, and never uses the network."""
