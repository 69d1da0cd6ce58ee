"""The law of any model of one species, by elimination of its levels. A level is all states at one count."""
