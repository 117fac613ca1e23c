"""Trains the starter model: a small network that refines a homologous template."""
