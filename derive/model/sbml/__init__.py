"""SBML and Antimony, through python-libsbml and antimony."""
