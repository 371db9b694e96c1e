"""Networks in 8-bit integers, on the CPU through ONNX Runtime.

A bundle stores only a calibration. The graph is built from the network that is in memory, so it has that one's weights.
"""
