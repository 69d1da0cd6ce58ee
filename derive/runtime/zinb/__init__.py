"""The zero-inflated negative binomial (ZINB) law, with its Poisson limit, in closed form."""
