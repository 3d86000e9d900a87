"""One module per picture format, and what their pixels mean for each kind of panorama."""
