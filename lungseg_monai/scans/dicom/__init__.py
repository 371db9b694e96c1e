"""DICOM files in: headers, series, geometry, pixels."""
