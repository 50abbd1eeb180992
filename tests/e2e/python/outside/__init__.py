"""The world that egress tests dial: hosts of our own, in a second network namespace with no way out."""
