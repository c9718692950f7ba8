"""The simplex method (Bendou et al., 2022): the objects of a photo as vertices of its crops' features."""
