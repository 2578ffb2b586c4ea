"""CTC decoding: from the scores of every unit in every frame to words."""
