"""Two branches: `journal` is all that a saver needs, and `fleet` is the rest."""
