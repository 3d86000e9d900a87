"""One module for each picture format. `io.pictures.decoding` lists them."""
