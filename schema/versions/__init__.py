"""Branches: `journal` for a saver, `store` and `vectors` for a store, and `fleet` for the rest."""
