"""Connections, the retry policy, migrations, users, and what differs between the two engines."""
