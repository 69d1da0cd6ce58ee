"""The law of a module's channels in any regime, from the tables of its routes."""
