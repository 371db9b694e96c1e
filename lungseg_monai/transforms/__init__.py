"""MONAI transforms. Bundle configs name them by module."""
