"""Finding the first step of a compilation that changes the program's result, and why.

stages.py      runs the module after each step, and names the first that goes wrong
reduction.py   shrinks what that step received, by rerunning only its pass (trials.py)
blame.py       puts the two together
"""
