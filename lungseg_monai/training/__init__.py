"""Data sets, losses, pseudo-labels and engines for the bundles' train configs."""
