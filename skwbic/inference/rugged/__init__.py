"""The engine for a posterior that can only be evaluated, and may have many modes."""
