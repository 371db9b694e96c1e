"""The DICOM node: studies come in over the network, become case folders, and their results go to a PACS."""
