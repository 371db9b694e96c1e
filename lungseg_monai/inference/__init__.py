"""A bundle and a scan give masks on the scan's own grid."""
