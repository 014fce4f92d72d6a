"""Ready-made kinds of exercise: for a pass, an analysis, a schedule and a memory planner."""
