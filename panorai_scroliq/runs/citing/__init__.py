"""How a paper states a protocol: by its signature, and in a sentence."""
