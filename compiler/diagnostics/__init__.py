"""How the compiler speaks to its user: source spans, errors, warnings and remarks."""
