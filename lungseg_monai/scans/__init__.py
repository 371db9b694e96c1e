"""Files in: DICOM, NIfTI and pictures become one checked scan with its geometry."""
