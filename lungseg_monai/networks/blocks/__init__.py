"""Building blocks of the networks. Bundle configs name them by module."""
