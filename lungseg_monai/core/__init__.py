"""What every other package builds on: scans, their grids, results, errors and files that appear whole."""
