"""Binary regions and their boundaries."""
