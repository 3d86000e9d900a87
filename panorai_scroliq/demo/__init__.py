"""Generated rooms and scrolls, and the demo that scores them."""
