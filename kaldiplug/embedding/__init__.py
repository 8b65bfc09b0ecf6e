"""Speaker embeddings from outside kaldiplug: ONNX models and tables of x-vectors."""
