"""The CPU stage: plans a batch's searches, runs each once, and turns what they find into features."""
