"""Features on the sphere: one-to-one matching within an angle."""
