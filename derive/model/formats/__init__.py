"""A file for each format: it turns text into a ModelDescription and back, and knows nothing of what a model means."""
