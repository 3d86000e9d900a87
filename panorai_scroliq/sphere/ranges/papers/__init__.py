"""The depth scripts of published papers, as presets."""
