"""How a paper states a protocol: as a preset, by its signature, and in a sentence."""
