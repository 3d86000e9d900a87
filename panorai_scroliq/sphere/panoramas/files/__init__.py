"""Picture files, stacks and stores as lazy panoramas."""
