"""`SwitchSelector` and its parts."""
