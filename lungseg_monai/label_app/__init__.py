"""The MONAI Label app, its server, and the step that installs what they need."""
