"""From a model as the user names it to a `ParametrisedModel`: its coordinates, its search space and its columns."""
