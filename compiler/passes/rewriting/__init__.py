"""Changing a graph by named rules, or binding by binding, with provenance kept for you."""
