"""The bundled proteins of known structure, and the verdict on their predictions."""
