"""The general route: the master equation of any network, on a box of counts that is grown until it does not matter.

A jump that would leave the box is blocked. Beside the probabilities, every solver carries the doubt: the part of each
probability that has met such a jump, for each of three groups of species. These four are the columns of a law.

All of it also runs on complex numbers. A tiny imaginary part then carries a derivative (the complex step).
"""
