"""Deciding where each value lives. The pass PlanDevices runs these steps, in this order:

normalising    moves each annotation to where it takes effect
constraints    lists what the program demands, and what it would merely like
solver         satisfies them, by unification, and remembers why
planning       runs the solver's phases, and then fills in the defaults
recording      writes the places into the IR, and inserts the copies
"""
