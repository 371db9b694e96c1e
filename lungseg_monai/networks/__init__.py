"""The networks. Bundle configs name them by module."""
