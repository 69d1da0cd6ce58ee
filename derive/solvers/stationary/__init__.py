"""The stationary law of a model: its existence, its closed form and its moments."""
