"""The peers that are libraries. Each operation runs in a process of its own."""
