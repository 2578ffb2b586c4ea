"""Each Hugging Face family as a description of the one Transformer."""
