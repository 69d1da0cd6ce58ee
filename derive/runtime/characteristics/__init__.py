"""The law of a model whose switching ignores the counts, and whose molecules act alone. Nothing is truncated.

Only the molecules that survive to the observation are counted. Let H(age) be their generating function, by the state
of the promoter that long before it. Then H' = (Q + K(age)) H, where K holds each source's rate times the generating
function, less 1, of what its batch leaves in the channels. So a coefficient of H depends only on those below it.
"""
