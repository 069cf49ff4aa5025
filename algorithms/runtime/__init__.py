"""The backend protocol, device arrays, plans and the launch path."""
