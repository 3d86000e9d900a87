"""What both fields share: errors, hashes, declarations, pairing, protocols and summaries."""
