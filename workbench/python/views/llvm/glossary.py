"""What LLVM's passes do, in a line each. The machine passes' own names say enough."""

PURPOSES = {
    "ADCE": "Deletes every instruction that no store, call or result depends on.",
    "BDCE": "Deletes the work on bits that nothing reads.",
    "EarlyCSE": "Reuses a value that has already been computed or loaded.",
    "IndVarSimplify": "Puts a loop's counters and its exit test into a standard form.",
    "InstCombine": "Rewrites short runs of instructions into fewer or simpler ones.",
    "LCSSA": "Passes each value that leaves a loop through a phi, for the loop passes.",
    "LICM": "Moves out of a loop whatever is the same in every iteration.",
    "LoopDeletion": "Deletes a loop that has no effect, or that never repeats.",
    "LoopIdiomRecognize": "Turns a loop that fills or copies memory into one call.",
    "LoopInstSimplify": "Folds the instructions of a loop whose results are known.",
    "LoopRotate": "Moves a loop's test from its top to its bottom.",
    "LoopSimplify": "Gives each loop one way in, one way back and exits of its own.",
    "LoopSimplifyCFG": "Merges the blocks of a loop, and drops branches that are never taken.",
    "MemCpyOpt": "Merges and deletes copies and fills of memory.",
    "Reassociate": "Reorders integer sums and products, so that constants and invariants meet.",
    "SCCP": "Propagates constants and ranges along the branches that can be taken.",
    "SROA": "Turns variables on the stack into values, which can live in registers.",
    "SimpleLoopUnswitch": "Moves out of a loop a test that is the same in every iteration.",
    "SimplifyCFG": "Merges blocks, drops unreachable ones, and turns small branches into selects.",
}
